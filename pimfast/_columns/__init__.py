"""Workloads as columns that the evaluator reads in place, with categories as codes."""
