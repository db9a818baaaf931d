# NumPy's arrays with FFTW's plans; tuned kernels by numba.
_target_: backends.fftw_backend.FFTWBackend
threads: null # how many threads to use; null is all the CPUs that the process may use
planner: measure # how long FFTW searches for a plan: estimate, measure, patient or exhaustive
wisdom: null # a file that keeps plans between runs, or true for one in ~/.cache; null plans anew each time
