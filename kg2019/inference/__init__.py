"""Prediction infrastructure that both systems share."""
