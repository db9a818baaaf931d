# NumPy's arrays with FFTW's plans; tuned kernels by numba.
_target_: backends.fftw_backend.FFTWBackend
threads: null # null: the CPUs that the process may really use
planner: measure # estimate, measure, patient or exhaustive
wisdom: null # a file that keeps plans between runs, or true for one in ~/.cache; null: plan cold
