"""Predictions for batches, single workloads and sequences of operations."""
