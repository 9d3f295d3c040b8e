"""Learn which concepts medical images show, tag new ones, and keep an archive searchable."""
