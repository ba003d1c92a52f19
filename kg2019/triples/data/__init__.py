"""Labelled data: formats, alignment, augmentation and collation."""
