"""A DINOv2 vision transformer in Flax."""
