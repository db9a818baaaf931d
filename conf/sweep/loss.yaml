description: Both losses of qgan_training, each with three seeds.
cross:
  workload.loss: [adversarial, energy]
  seed: [0, 1, 2]
