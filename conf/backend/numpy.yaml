# NumPy's arrays and FFT; tuned kernels by numba.
_target_: backends.numpy_backend.NumpyBackend
threads: null # null: the CPUs that the process may really use
