"""Choosing pairs, scoring a network's or anyone's predictions of them, and comparing runs."""
