description: The number of photons.
fixed:
  workload.modes: 16
cross:
  workload.photons: [1, 2, 3, 4, 5, 6, 7, 8]
for:
  interferometer:
    fixed:
      workload.batch: 1
    cross:
      workload.photons: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]
      workload.modes: [8, 16, 24]
    where: photons <= modes // 2
