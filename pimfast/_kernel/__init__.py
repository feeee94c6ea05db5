"""Kernel time and bottlenecks: the extended roofline model."""
