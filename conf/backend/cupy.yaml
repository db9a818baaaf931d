# CuPy on an NVIDIA GPU; tuned kernels in CUDA C.
_target_: backends.cupy_backend.CuPyBackend
threads: null # null: the CPUs that the process may really use
device: 0 # the GPU's number
