"""Few-shot training: networks that learn, from episodes, to compare an image with examples of any class."""
