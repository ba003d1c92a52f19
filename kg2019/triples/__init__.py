"""The triple extractor: labelled data, the network, training, decoding, rules, evaluation and graphs."""
