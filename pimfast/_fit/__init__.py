"""Regression model trees: samples, terms, leaves and splits."""
