"""Deriving an application's calls from its host's own code.

The host's LLVM IR is run once, with terms over the workload's parameters in place of numbers.
Both sides of a branch are run and then merged. A loop is run once, for any index.
"""
