# Interferometers trained towards target distributions: forward, backward and update.
_target_: workloads.photonics.Interferometer
modes: 8 # the number of optical modes
photons: 4 # the number of photons, which enter modes 0, 2, 4, ...
space: unbunched # fock for all outcomes, or unbunched for those with at most one photon in a mode
batch: 128 # the number of interferometers, each with its own target
steps: 5 # length of the training run whose loss curve is logged
learning_rate: 0.001 # the learning rate of Adam
kernel: tuned # tuned for the compiled kernels, or reference for plain array code
dtype: float32 # the precision: float32 or float64
input: null # an .npz file with angles and target, or a target alone as .csv or .npy
noise: # any is refused, since this device is ideal; qgan, qgan_training and circuit take it
  brightness: null # must stay null, since this device is ideal
  transmittance: null # must stay null, since this device is ideal
  indistinguishability: null # must stay null, since this device is ideal
  g2: null # must stay null, since this device is ideal
  g2_distinguishable: null # must stay null, since this device is ideal
  phase_error: null # must stay null, since this device is ideal
  phase_imprecision: null # must stay null, since this device is ideal
