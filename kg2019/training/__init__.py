"""Training infrastructure that both systems share."""
