// Put in front of every kernel file. REAL is float or double. Scalar arguments are i64 or double.

typedef REAL real;
typedef long long i64;

#define KERNEL extern "C" __global__ void
#define WARP 32
#define WHOLE_WARP 0xffffffffu

struct alignas(2 * sizeof(real)) cplx {
    real re, im;
};

__device__ inline cplx operator+(cplx a, cplx b) { return {a.re + b.re, a.im + b.im}; }
__device__ inline cplx operator-(cplx a, cplx b) { return {a.re - b.re, a.im - b.im}; }
__device__ inline cplx operator*(cplx a, real b) { return {a.re * b, a.im * b}; }
__device__ inline cplx operator*(cplx a, cplx b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
__device__ inline cplx conjugate(cplx a) { return {a.re, -a.im}; }
__device__ inline cplx times_i(cplx a) { return {-a.im, a.re}; }
__device__ inline real dot(cplx a, cplx b) { return a.re * b.re + a.im * b.im; }

__device__ inline i64 thread_number() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline i64 thread_count() { return (i64)gridDim.x * blockDim.x; }

// Lane i < stride gets the sum of lanes i, i + stride, ... The whole warp must call it.
template <typename T>
__device__ inline T warp_sum(T value, int stride = 1) {
    for (int offset = WARP / 2; offset >= stride; offset /= 2) value += __shfl_down_sync(WHOLE_WARP, value, offset);
    return value;
}

// Thread 0 gets the sum. The whole block, a multiple of the warp, must call it, and only once.
__device__ inline double block_sum(double value) {
    __shared__ double by_warp[WARP];
    value = warp_sum(value);
    if (threadIdx.x % WARP == 0) by_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    if (threadIdx.x >= WARP) return 0;
    return warp_sum(threadIdx.x < blockDim.x / WARP ? by_warp[threadIdx.x] : 0.0);
}
