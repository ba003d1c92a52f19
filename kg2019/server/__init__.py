"""The HTTP server of `kg2019 serve`. It requires the `server` extra."""
