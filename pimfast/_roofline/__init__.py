"""Kernel time and bottlenecks: the extended roofline model, for CPUs and DPUs."""
