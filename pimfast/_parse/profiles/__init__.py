"""Reading the profiles of CUDA programs, from PyTorch's profiler and from Nsight Systems."""
