"""Triple metrics and reports."""
