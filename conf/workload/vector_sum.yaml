# The sum of a long vector.
_target_: workloads.vector_sum.VectorSum
dim: 1000 # the vector has dim² elements
data: ones # ones, uniform, or constant for 1/255
kernel: tuned # tuned, reference; CPU: sequential, simd, simd_parallel; GPU: tree, atomic, unrolled, streamed
block: null # threads in a CUDA block; null is 256 for tuned and streamed, else 32
dtype: float32 # the precision: float32 or float64
input: null # an .npy file, or an .npz file with data
