description: Hundreds of modes with few photons.
fixed:
  workload.batch: 1
cross:
  workload.modes: [50, 100, 150, 200, 250, 300, 350]
  workload.photons: [1, 2, 3]
