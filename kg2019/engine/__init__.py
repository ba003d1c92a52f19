"""Keras building blocks: the backend, custom layers, the shared backbone, weights and graph partitioning."""
