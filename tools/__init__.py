"""Scripts that generate the bundled models, data and documentation."""
