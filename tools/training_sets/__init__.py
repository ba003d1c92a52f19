"""The parts of tools.make_training_sets."""
