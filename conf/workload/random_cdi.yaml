# Phase retrieval from one pattern behind layers of random phase masks.
_target_: workloads.imaging.RandomCDI
image_shape: 512x512 # height x width of the object
layers: 2 # masks, each followed by an FFT
iterations: 100 # all of them are timed as one solve
noise_variance: null # of the amplitudes; null: the input's own, 0.25 for photon counts, else 1e-4
damping: 0.3 # share of the old message that is kept, or auto
variance_cap: null # limit on a posterior variance, as a multiple of the prediction's
object: null # a picture for the object's amplitude
object_phase: null # a picture for its phase
kernel: tuned # or reference
dtype: float32 # or float64
input: null # an .npz file with measurements
zero_frequency: auto # in that file's patterns: auto, centre or corner
