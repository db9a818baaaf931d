description: Both spaces of outcomes, at growing sizes.
zip: &sizes
  workload.modes: [4, 8, 12, 16, 20]
  workload.photons: [2, 4, 4, 6, 8]
cross: &spaces
  workload.space: [fock, unbunched]
for:
  interferometer:
    fixed:
      workload.batch: 1
    zip: *sizes
    cross: *spaces
