description: The length of the vector, for each of the backend's kernels.
cross:
  workload.dim: [500, 700, 800, 900, 1000, 1100, 1200, 1300, 1400, 1500, 1600, 1700, 1800, 2000]
zip:
  workload.kernel: [reference, sequential, simd, simd_parallel, tree, atomic, unrolled, unrolled, streamed, tuned]
  workload.block: [null, null, null, null, 32, 32, 32, 256, null, null]
drop_unsupported: true
