"""Triple prediction."""
