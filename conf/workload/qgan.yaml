# A photonic QGAN's generator: forward and backward.
_target_: workloads.photonics.QGAN
modes: 20 # optical modes
photons: 4 # spread evenly over the modes
space: fock # fock, or unbunched for at most one photon in a mode
heads: 1 # circuits, each filling one patch of the image
batch: 8 # images at once
latent_dim: 4 # phases that carry the noise; at most modes
depth: 1 # meshes after those phases
image_shape: 1x4x4 # channels x height x width
kernel: tuned # tuned, reference, or cropped for only the outcomes that reach the image
dtype: float32 # or float64
input: null # an .npz file with weights and latent
