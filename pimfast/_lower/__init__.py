"""Lowering models and platforms to flat programs."""
