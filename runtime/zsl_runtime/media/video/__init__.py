"""Video files and cameras to frames, and frames' rows to events.

PyAV costs start-up time and memory, so `files` and `live` are imported only when they are needed.
"""
