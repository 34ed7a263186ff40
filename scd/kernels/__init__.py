"""Speed-ups for the CPU. Each computes what torch's own layer does."""
