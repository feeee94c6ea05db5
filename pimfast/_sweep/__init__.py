"""Searching grids of workloads without building them."""
