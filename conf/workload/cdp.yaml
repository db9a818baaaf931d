# Phase retrieval from several coded diffraction patterns.
_target_: workloads.imaging.CodedDiffraction
image_shape: 512x512 # height x width of the object
measurements: 4 # the number of patterns, each with its own mask
iterations: 100 # the number of iterations, which are timed together as one solve
noise_variance: null # the variance of the measured amplitudes; null is the input's own, or 0.25 for photon counts, or else 1e-4
damping: 0.3 # the share of the old message that each update keeps, or auto
variance_cap: null # the limit on a posterior variance, as a multiple of the prediction's
object: null # a picture file for the object's amplitude; null is a built-in object
object_phase: null # a picture file for the object's phase
kernel: tuned # tuned for the compiled kernels, or reference for plain array code
dtype: float32 # the precision: float32 or float64
input: null # an .npz file with measurements
zero_frequency: auto # where the input's patterns have their zero frequency: auto, centre or corner
