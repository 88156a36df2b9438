"""Fused Numba kernels on the CPU."""
