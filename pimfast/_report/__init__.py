"""Showing and checking models and their results."""
