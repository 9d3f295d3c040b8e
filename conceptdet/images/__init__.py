"""From a file's bytes to pixels."""

READER_VERSION = 1
"""Raise it whenever a file decodes to other pixels, so that cached vectors are not used."""
