"""The weight-tied sparse denoising autoencoder and its training."""

WEIGHTS_FILE = "autoencoder.safetensors"
"""Written last, so a folder that holds it holds a finished run."""
