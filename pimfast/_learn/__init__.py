"""Learning a behaviour model from traces."""
