"""The official score, and whether a difference in it is real."""
