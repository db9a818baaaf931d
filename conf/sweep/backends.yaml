description: Every backend; those that cannot run here are skipped.
cross:
  backend: [numpy, fftw, torch, torch-cuda, cupy]
x: null
