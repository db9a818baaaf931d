description: The published cases and the sum on a GPU, tuned against reference.
fixed:
  backend: cupy
cases:
  - {workload: qgan, workload.image_shape: 1x16x16}
  - {workload: qgan, workload.heads: 8}
  - {workload: qgan, workload.photons: 8, workload.space: unbunched}
  - {workload: qgan, workload.photons: 8, workload.modes: 16}
  - {workload: qgan, workload.photons: 8}
  - {workload: interferometer, workload.modes: 20, workload.photons: 10, workload.batch: 16}
  - {workload: holography}
  - {workload: random_cdi}
  - {workload: cdp}
  - {workload: ptychography}
  - {workload: vector_sum, workload.dim: 2000}
  - {workload: vector_sum, workload.dim: 16000}
cross:
  workload.kernel: [tuned, reference]
x: null
