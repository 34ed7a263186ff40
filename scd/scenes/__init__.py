"""Scenes of any size, from their files to rasters, regions and areas."""
