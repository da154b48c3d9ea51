"""Joins the stages, and makes rows and events."""
