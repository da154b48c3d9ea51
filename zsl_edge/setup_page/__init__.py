"""The page of `zsl-edge watch --port`: it shows the cameras, tries regions, and teaches by a click."""
