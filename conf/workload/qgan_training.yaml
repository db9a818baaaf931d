# Training the photonic generator to draw a digit, or your own images.
_target_: workloads.photonics.training.QGANTraining
digit: 0 # 0 to 9, or a label of the input, such as a subfolder's name; null: all of the input
loss: adversarial # or energy, which needs no discriminator
iterations: 1500
batch: null # images in a step; null: 4 for adversarial, 64 for energy
learning_rate: null # the generator's; null: 0.004 for adversarial, 0.01 for energy
decay: 0.5 # the last share of the run, in which that rate falls linearly towards 0
discriminator_rate: 0.0002 # the discriminator's learning rate
latent_scale: null # the latent phases' standard deviation; null: 0.5
modes: 8 # optical modes
photons: 3 # spread evenly over the modes
space: fock # fock; unbunched for at most one photon in a mode; dual_rail for one in each pair
heads: 4 # circuits, each filling one patch of the image
latent_dim: null # phases that carry the noise; null: 8, or modes if that is less
depth: null # meshes after those phases; null: 1 for adversarial, 2 for energy
image_shape: null # channels x height x width, to which the real images are resized; null: their own
kernel: tuned # tuned, reference, or cropped for only the outcomes that reach the image
dtype: float32 # or float64
input: null # a folder of pictures, an .npy file of images, or an .npz file with images and perhaps labels
noise: # as in Perceval's NoiseModel; null is an ideal device's value
  brightness: null # the chance that the source emits
  transmittance: null # the chance that a photon is not lost
  indistinguishability: null # the visibility of two photons' interference
  g2: null # the source's second-order correlation; above 0, it emits some pairs
  g2_distinguishable: null # whether a pair's second photon interferes with none
  phase_error: null # the most that a phase shifter is off, in radians
  phase_imprecision: null # the step to which phases are rounded
