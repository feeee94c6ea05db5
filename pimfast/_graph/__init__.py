"""Graphs of values, the rewrites that make them short, and their order as flat programs."""
