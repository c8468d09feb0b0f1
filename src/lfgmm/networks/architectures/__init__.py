"""The PyTorch definitions, which only training, graph export and a GPU import."""
