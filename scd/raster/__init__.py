"""The only code that opens an image or a vector file: pixels, declarations, no-data, grids and warping."""
