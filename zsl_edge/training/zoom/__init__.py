"""LDF's zoom net, which is part of the image encoder."""
