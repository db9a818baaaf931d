description: The batch size, at several sizes of circuit.
cross:
  workload.batch: [1, 2, 4, 8]
for:
  qgan:
    cross:
      workload.batch: [1, 2, 4, 8]
      workload.photons: [2, 4, 6, 8]
    derive:
      workload.modes: 2 * photons
  interferometer:
    cross:
      workload.batch: [1, 8, 64, 512, 2048]
      workload.modes: [4, 8, 12, 16]
    derive:
      workload.photons: modes // 2
