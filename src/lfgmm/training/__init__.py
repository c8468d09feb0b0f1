"""Datasets, losses and the training loop. Most of it needs PyTorch."""
