# Phase retrieval from overlapping scans of one probe.
_target_: workloads.imaging.Ptychography
image_shape: 512x512 # height x width of the object
scans: 40 # the number of probe positions, which lie on a spiral
iterations: 100 # the number of iterations, which are timed together as one solve
noise_variance: null # the variance of the measured amplitudes; null is the input's own, or 0.25 for photon counts, or else 1e-4
damping: 0.3 # the share of the old message that each update keeps, or auto
variance_cap: 1.0 # the limit on a posterior variance, as a multiple of the prediction's
object: null # a picture file for the object's amplitude; null is a built-in object
object_phase: null # a picture file for the object's phase
kernel: tuned # tuned for the compiled kernels, or reference for plain array code
dtype: float32 # the precision: float32 or float64
input: null # a CXI or .npz file with measurements
zero_frequency: auto # where the input's patterns have their zero frequency: auto, centre or corner
refine: [] # what is recovered besides the object: any of probe, positions, background, flux
probe_modes: null # the number of mutually incoherent probe modes; null is the input's own, or else 1
propagation: far # far for the far field, or near for the near field
focus_distance: null # metres from the focus to the sample, for a cone beam in the near field
solver: auto # ep (expectation propagation) or refining; auto takes ep wherever that is enough
scan_unit: auto # the unit of the input's positions: auto, pixel, m, mm, um or nm
scan_orientation: as_given # how the positions are mirrored: as_given, flip_rows, flip_columns, flip_both, swap, swap_flip_rows, ...
scan_rotation: 0.0 # degrees by which the positions are then turned, anticlockwise as drawn
credit: null # the data's authors, for the report
