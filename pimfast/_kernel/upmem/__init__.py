"""Counting and scheduling the work of DPU kernels."""
