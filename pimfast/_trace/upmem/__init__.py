"""Tracing UPMEM programs: the toolchain and the microbenchmark."""
