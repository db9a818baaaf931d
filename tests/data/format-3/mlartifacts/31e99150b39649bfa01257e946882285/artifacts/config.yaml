seed: 0
revision: null
build: auto
python: null
save_outputs: false
profile: false
dry_run: false
fail_fast: false
plots: false
tracking:
  enabled: true
  uri: null
  experiment: lumibench
workload:
  _target_: workloads.photonics.QGAN
  modes: 6
  photons: 2
  space: fock
  heads: 1
  batch: 8
  latent_dim: 4
  depth: 1
  image_shape: 1x4x4
  kernel: tuned
  dtype: float32
  input: null
backend:
  _target_: backends.numpy_backend.NumpyBackend
  threads: null
measure:
  processes: 2
  study_budget: 24
  case_budget: 1
  threshold: null
  interleave: true
  once: false
  warmups: null
  samples: 3
  budget: 1.5
  precision: null
  min_sample: 0.002
  timeout: 900
  lock: true
sweep:
  description: One case.
cases:
- workload.heads: 1
- workload.heads: 2
- workload.heads: 3
