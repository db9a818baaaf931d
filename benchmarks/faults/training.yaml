- name: discriminator's slope
  file: workloads/photonics/training/discriminator.py
  old: xp.exp(logits - softplus) - labels
  new: xp.exp(logits - softplus) - 1.01 * labels
  overrides: &adversarial workload=qgan_training workload.iterations=3
- name: image adjoint in training
  file: workloads/photonics/readout/image_kernels.py
  old: ((top + floor) * ties)
  new: ((top + floor) * ties * 1.01)
  overrides: *adversarial
- name: energy's repulsion
  file: workloads/photonics/training/energy.py
  old: "[2 * repulsion, attraction]"
  new: "[2.02 * repulsion, attraction]"
  overrides: &energy workload=qgan_training workload.iterations=3 workload.loss=energy
- name: SSIM
  file: workloads/photonics/training/scores.py
  old: np.sqrt(side**2 - 1)
  new: np.sqrt(side**2)
  overrides: *energy
