# Interferometers trained towards target distributions: forward, backward and update.
_target_: workloads.photonics.Interferometer
modes: 8 # optical modes
photons: 4 # they enter modes 0, 2, 4, ...
space: unbunched # or fock
batch: 128 # interferometers, each with its own target
steps: 5 # length of the training run whose loss curve is logged
learning_rate: 0.001 # for Adam
kernel: tuned # or reference
dtype: float32 # or float64
input: null # an .npz file with angles and target, or a target alone as .csv or .npy
noise: # any is refused, since this device is ideal; qgan, qgan_training and circuit take it
  brightness: null
  transmittance: null
  indistinguishability: null
  g2: null
  g2_distinguishable: null
  phase_error: null
  phase_imprecision: null
