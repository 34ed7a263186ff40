"""From finished runs to a table that says which differences are real."""
