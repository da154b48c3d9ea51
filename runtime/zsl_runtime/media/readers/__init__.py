"""Each format's way to a `Raster`."""
