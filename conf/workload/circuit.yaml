# Your own Perceval circuit: forward and backward.
_target_: workloads.photonics.UserCircuit
source: null # a file that Perceval saved, a unitary as text, or a function such as mine.build; null is a small example
arguments: {} # that function's arguments, as in workload.arguments.modes=8; the example takes modes and photons
input_state: null # the photons in each mode, such as [1,0,1]; null is the source's own
trainable_parameters: null # prefixes of the weights' names; null is every parameter that is no input
input_parameters: null # prefixes of the inputs' names, such as [x]
output: probabilities # what the circuit gives: probabilities, amplitudes, clicks or occupations
space: fock # fock; unbunched for at most one photon in a mode; dual_rail for one in each pair
batch: 32 # the number of rows of inputs that are computed at once
kernel: tuned # tuned for the compiled kernels, or reference for plain array code
dtype: float32 # the precision: float32 or float64
noise: # as in Perceval's NoiseModel; null is the source's own value, or else an ideal device's
  brightness: null # the chance that the source emits
  transmittance: null # the chance that a photon is not lost
  indistinguishability: null # the visibility of two photons' interference
  g2: null # the source's second-order correlation; above 0, it emits some pairs
  g2_distinguishable: null # whether a pair's second photon interferes with none
  phase_error: null # the most that a phase shifter is off, in radians
  phase_imprecision: null # the step to which phases are rounded
