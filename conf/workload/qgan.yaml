# A photonic QGAN's generator: forward and backward.
_target_: workloads.photonics.QGAN
modes: 20 # the number of optical modes
photons: 4 # the number of photons, which are spread evenly over the modes
space: fock # fock; unbunched for at most one photon in a mode; dual_rail for one in each pair
heads: 1 # the number of circuits, each of which fills one patch of the image
batch: 8 # the number of images that are made at once
latent_dim: 4 # the number of phases that carry the latent vector; at most modes
depth: 1 # the number of meshes after those phases
image_shape: 1x4x4 # channels x height x width
kernel: tuned # tuned, reference, or cropped for only the outcomes that reach the image
dtype: float32 # the precision: float32 or float64
input: null # an .npz file with weights and latent
noise: # as in Perceval's NoiseModel; null is an ideal device's value
  brightness: null # the chance that the source emits
  transmittance: null # the chance that a photon is not lost
  indistinguishability: null # the visibility of two photons' interference
  g2: null # the source's second-order correlation; above 0, it emits some pairs
  g2_distinguishable: null # whether a pair's second photon interferes with none
  phase_error: null # the most that a phase shifter is off, in radians
  phase_imprecision: null # the step to which phases are rounded
