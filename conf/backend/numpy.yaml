# NumPy's arrays and FFT; tuned kernels by numba.
_target_: backends.numpy_backend.NumpyBackend
threads: null # how many threads to use; null is all the CPUs that the process may use
