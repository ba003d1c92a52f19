"""Extractor training."""
