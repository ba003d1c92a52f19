"""The core-entity recognizer: the one entity that a review or a short description is about."""
