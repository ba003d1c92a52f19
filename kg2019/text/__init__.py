"""Text handling that both systems share: normalization, segmentation, vocabularies, windows and batches."""
