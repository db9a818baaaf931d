// What the built-in workloads do around the simulator, so that a whole phase is kernels and can be one CUDA graph.
// The equations are those of readout/images.py and adam.py.

// Every thread gets the combination of all threads' values. The whole block, a multiple of the warp, must call it.
template <typename Combine>
__device__ inline double over_block(double value, Combine combine) {
    __shared__ double by_warp[WARP];
    for (int offset = WARP / 2; offset > 0; offset /= 2)
        value = combine(value, __shfl_down_sync(WHOLE_WARP, value, offset));
    __syncthreads();  // the last call's values have been read
    if (threadIdx.x % WARP == 0) by_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    value = by_warp[0];
    for (int warp = 1; warp < blockDim.x / WARP; warp++) value = combine(value, by_warp[warp]);
    return value;
}

__device__ inline double sum_over_block(double value) {
    return over_block(value, [](double a, double b) { return a + b; });
}

// One block adds up the parts of a loss.
KERNEL add_parts(i64 count, const double* parts, real* loss) {
    double sum = 0;
    for (i64 i = threadIdx.x; i < count; i += blockDim.x) sum += parts[i];
    sum = sum_over_block(sum);
    if (threadIdx.x == 0) *loss = (real)sum;
}

// ---- The generator. A block takes a row, `head * batch + sample`, whose middle `kept` outcomes fill the middle of
// its patch. The pixels around them, and the gradient of the other outcomes, are zero from the start.

#define PATCHES i64 heads, i64 batch, i64 outcomes, i64 patch, i64 kept, double least, const real* probabilities, \
                real* image, real* tops, double* parts
#define KEPT_OF(row) ((row) * outcomes + (outcomes - kept) / 2)
#define PIXELS_OF(row) (((row) % batch * heads + (row) / batch) * patch + (patch - kept) / 2)

//     x = p / (max p + least),  and the row's part of the loss, sum of x^2 / N over all N pixels
KERNEL image_forward(PATCHES) {
    const i64 row = blockIdx.x;
    const real* p = probabilities + KEPT_OF(row);
    real* x = image + PIXELS_OF(row);
    double largest = 0, squares = 0;
    for (i64 i = threadIdx.x; i < kept; i += blockDim.x) largest = fmax(largest, (double)p[i]);
    const real top = (real)over_block(largest, [](double a, double b) { return fmax(a, b); });
    for (i64 i = threadIdx.x; i < kept; i += blockDim.x) {
        x[i] = p[i] / (top + (real)least);
        squares += x[i] * x[i];
    }
    squares = sum_over_block(squares);
    if (threadIdx.x > 0) return;
    tops[row] = top;
    parts[row] = squares / (heads * batch * patch);
}

//     gp = 2 (x / N - t part) / (max p + least),  where t marks the maximum, and equal maxima share it
KERNEL image_backward(PATCHES, real* grad) {
    const i64 row = blockIdx.x;
    const real *p = probabilities + KEPT_OF(row), *x = image + PIXELS_OF(row), top = tops[row];
    double ties = 0;
    for (i64 i = threadIdx.x; i < kept; i += blockDim.x) ties += p[i] == top;
    const real at_top = (real)(parts[row] / sum_over_block(ties)), pixels = (real)(heads * batch * patch);
    for (i64 i = threadIdx.x; i < kept; i += blockDim.x)
        grad[KEPT_OF(row) + i] = 2 * (x[i] / pixels - (p[i] == top ? at_top : 0)) / (top + (real)least);
}

// ---- The interferometers

// Each block's part of the sum of (p - target)^2, and that sum's gradient.
KERNEL squared_error(i64 count, const real* probabilities, real* grad, double* parts, const real* target) {
    double sum = 0;
    for (i64 i = thread_number(); i < count; i += thread_count()) {
        const real difference = probabilities[i] - target[i];
        grad[i] = 2 * difference;
        sum += difference * difference;
    }
    sum = sum_over_block(sum);
    if (threadIdx.x == 0) parts[blockIdx.x] = sum;
}

// `length` is the learning rate over the mean's bias, and `unbias` is 1 over the bias of the mean square.
KERNEL adam_step(i64 count, double beta_1, double beta_2, double epsilon, real* weights, real* mean, real* square,
                 const real* grad, double length, double unbias) {
    for (i64 i = thread_number(); i < count; i += thread_count()) {
        mean[i] += (real)(1 - beta_1) * (grad[i] - mean[i]);
        square[i] += (real)(1 - beta_2) * (grad[i] * grad[i] - square[i]);
        weights[i] -= (real)length * mean[i] / (sqrt(square[i] * (real)unbias) + (real)epsilon);
    }
}
