"""Training and ranking on an NVIDIA GPU, with Triton kernels where torch is slow."""
