"""The tuned simulator on NVIDIA GPUs, in CUDA."""
