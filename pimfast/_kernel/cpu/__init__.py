"""Scheduling a function's dependence graph on an out-of-order core."""
