"""Sources to upright RGB pixels."""
