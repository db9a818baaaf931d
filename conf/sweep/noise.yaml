description: The photons' indistinguishability. With qgan_training, how a trained generator's quality falls with it.
cross:
  workload.noise.indistinguishability: [1.0, 0.75, 0.5, 0.25, 0.0]
for:
  qgan_training:
    cross:
      workload.noise.indistinguishability: [1.0, 0.75, 0.5, 0.25, 0.0]
    fixed: # the energy loss varies little with the seed, so one run for each value shows the trend
      workload.loss: energy
      workload.iterations: 400
