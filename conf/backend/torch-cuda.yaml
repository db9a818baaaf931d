# PyTorch on an NVIDIA GPU; tuned kernels in CUDA C.
_target_: backends.torch_backend.TorchCudaBackend
threads: null # how many threads to use; null is all the CPUs that the process may use
device: 0 # the GPU's number
