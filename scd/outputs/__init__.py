"""Writing results safely, and the names in a run folder."""
