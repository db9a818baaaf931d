# PyTorch on the CPU; tuned kernels by numba.
_target_: backends.torch_backend.TorchBackend
threads: null # null: the CPUs that the process may really use
