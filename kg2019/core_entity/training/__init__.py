"""Recognizer training."""
