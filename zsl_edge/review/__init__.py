"""Ways to check a run by eye: a page of samples, and photos sorted into folders."""
