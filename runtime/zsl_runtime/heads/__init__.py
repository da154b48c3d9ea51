"""Vectors to logits and fits."""
