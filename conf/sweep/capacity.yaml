description: Modes against batch size; what cannot fit in memory is skipped.
cross:
  workload.modes: [2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24]
  workload.batch: [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048]
derive:
  workload.photons: modes // 2
