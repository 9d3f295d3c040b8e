"""Typed, frozen settings, and the presets that fill them."""
