"""The trained networks: runtime, pre- and post-processing, weights and architectures."""
