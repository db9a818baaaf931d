# PyTorch on the CPU; tuned kernels by numba.
_target_: backends.torch_backend.TorchBackend
threads: null # how many threads to use; null is all the CPUs that the process may use
