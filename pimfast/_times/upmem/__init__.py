"""The time of kernels on a DPU."""
