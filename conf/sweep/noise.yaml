description: How a trained generator's quality falls as its photons become distinguishable.
cross:
  workload.noise.indistinguishability: [1.0, 0.9, 0.7, 0.4, 0.0]
