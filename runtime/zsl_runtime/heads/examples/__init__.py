"""Classifying with a few example images a class, in closed form. docs/design/examples.md has the method."""
