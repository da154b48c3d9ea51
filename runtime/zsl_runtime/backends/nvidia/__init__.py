"""Running on NVIDIA GPUs. Each module imports its NVIDIA package only when it is used."""
