"""Which pairs are train, val and test: lists, drawing, change levels, windows and leaks."""
