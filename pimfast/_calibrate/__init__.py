"""Regression model trees, and platforms fitted with them."""
