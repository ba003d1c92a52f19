"""Label encoding and decoding for each network."""
