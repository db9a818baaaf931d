description: A search for the learning rate, latent scale and depth that train the generator best.
fixed:
  workload.loss: energy
  workload.iterations: 500
search:
  metric: energy_distance
  direction: minimize
  trials: 12
  space:
    workload.learning_rate: {low: 0.001, high: 0.1, log: true}
    workload.latent_scale: {low: 0.1, high: 2.0, log: true}
    workload.depth: [1, 2, 3]
cross:
  seed: [0, 1]
