# Training the photonic generator to draw a digit, or your own images.
_target_: workloads.photonics.training.QGANTraining
digit: 0 # 0 to 9, or a label of the input, such as a subfolder's name; null is all of the input
loss: adversarial # adversarial, or energy, which needs no discriminator
iterations: 1500 # the length of the training
batch: null # images in a step; null is 4 for adversarial, 64 for energy
learning_rate: null # the generator's learning rate; null is 0.004 for adversarial and 0.01 for energy
decay: 0.5 # the last share of the run, in which that rate falls linearly towards 0
discriminator_rate: 0.0002 # the discriminator's learning rate
latent_scale: null # the latent phases' standard deviation; null is 0.5
modes: 8 # the number of optical modes
photons: 3 # the number of photons, which are spread evenly over the modes
space: fock # fock; unbunched for at most one photon in a mode; dual_rail for one in each pair
heads: 4 # the number of circuits, each of which fills one patch of the image
latent_dim: null # the number of phases that carry the latent vector; null is 8, or modes if that is less
depth: null # meshes after those phases; null is 1 for adversarial, 2 for energy
image_shape: null # channels x height x width, to which the real images are resized; null is their own
kernel: tuned # tuned, reference, or cropped for only the outcomes that reach the image
dtype: float32 # the precision: float32 or float64
input: null # a folder of pictures, an .npy file of images, or an .npz file with images and perhaps labels
noise: # as in Perceval's NoiseModel; null is an ideal device's value
  brightness: null # the chance that the source emits
  transmittance: null # the chance that a photon is not lost
  indistinguishability: null # the visibility of two photons' interference
  g2: null # the source's second-order correlation; above 0, it emits some pairs
  g2_distinguishable: null # whether a pair's second photon interferes with none
  phase_error: null # the most that a phase shifter is off, in radians
  phase_imprecision: null # the step to which phases are rounded
