description: The number of modes, with half as many photons.
cross:
  workload.modes: [2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24]
  workload.batch: [1, 16]
derive:
  workload.photons: modes // 2
