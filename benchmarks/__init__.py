"""Measures speed, memory and invented triples. Run from the checkout: python -m benchmarks.speed DATA."""
