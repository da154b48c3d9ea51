"""Video files and cameras to frames.

PyAV costs start-up time and memory, so `files` and `camera` are imported only when they are needed.
"""
