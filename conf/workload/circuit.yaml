# Your own Perceval circuit: forward and backward.
_target_: workloads.photonics.UserCircuit
source: null # a file that Perceval saved, a unitary as text, or a function such as mine.build; null is a small example
arguments: {} # of that function, as workload.arguments.modes=8; the example takes modes and photons
input_state: null # the photons in each mode, such as [1,0,1]; null is the source's own
trainable_parameters: null # prefixes of the weights' names; null is every parameter that is no input
input_parameters: null # prefixes of the inputs' names, such as [x]
output: probabilities # or amplitudes, clicks or occupations
space: fock # fock, or unbunched for at most one photon in a mode
batch: 32 # rows of inputs at once
kernel: tuned # or reference
dtype: float32 # or float64
