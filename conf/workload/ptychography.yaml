# Phase retrieval from overlapping scans of one probe.
_target_: workloads.imaging.Ptychography
image_shape: 512x512 # height x width of the object
scans: 40 # probe positions on a spiral
iterations: 100 # all of them are timed as one solve
noise_variance: null # of the amplitudes; null: the input's own, 0.25 for photon counts, else 1e-4
damping: 0.3 # share of the old message that is kept, or auto
variance_cap: 1.0 # limit on a posterior variance, as a multiple of the prediction's
object: null # a picture for the object's amplitude
object_phase: null # a picture for its phase
kernel: tuned # or reference
dtype: float32 # or float64
input: null # a CXI or .npz file with measurements
zero_frequency: auto # in that file's patterns: auto, centre or corner
refine: [] # what is recovered besides the object: any of probe, positions, background, flux
probe_modes: null # mutually incoherent ones; null: the input's own, else 1
propagation: far # or near
focus_distance: null # metres from the focus to the sample, for a cone beam in the near field
solver: auto # ep or refining; auto takes ep wherever it is able
scan_unit: auto # of the input's positions: auto, pixel, m, mm, um or nm
scan_orientation: as_given # or flip_rows, flip_columns, flip_both, swap, swap_flip_rows, ...
scan_rotation: 0.0 # degrees by which the positions are then turned, anticlockwise as drawn
credit: null # the data's authors, for the report
