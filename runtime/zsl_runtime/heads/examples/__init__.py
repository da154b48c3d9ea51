"""Classifying with a few example images a class, in closed form. docs/examples.md has the method."""
