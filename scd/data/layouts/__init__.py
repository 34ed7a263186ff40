"""One file for each kind of dataset: its folders, legend, label encoding and no-data rule."""
