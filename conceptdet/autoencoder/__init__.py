"""The weight-tied sparse denoising autoencoder and its training."""
