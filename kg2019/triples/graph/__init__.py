"""Knowledge graphs built from predictions."""
