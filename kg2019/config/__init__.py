"""Settings: their shared fields, parsing and validation."""
