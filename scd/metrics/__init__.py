"""Counts, the scores that follow from them, and their uncertainty. Only `confusion` imports torch."""
