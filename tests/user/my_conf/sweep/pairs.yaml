description: Two sizes in both spaces.
cross:
  workload.photons: [2, 3]
  workload.space: [fock, unbunched]
derive:
  workload.modes: 2 * photons
