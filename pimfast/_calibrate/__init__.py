"""Fitting platforms to timed calls, and attaching times to behaviour models."""
