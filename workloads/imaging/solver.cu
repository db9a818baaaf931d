// The solver's steps; kernels.py explains the algebra. Every per-view number stays on the device, so the
// loop never waits for the host.

enum { POSTERIOR, GAMMA, TAU, SCALARS };
#define TINY ((real)1e-12)
#define LEAST_SHARE 0.01

// A view is shared by `parts` blocks.
#define VIEWS i64 views, i64 height, i64 width, i64 parts
#define FOR_EACH_PIXEL(i) \
    for (i64 i = blockIdx.x % parts * blockDim.x + threadIdx.x; i < height * width; i += parts * blockDim.x)

#define MODEL const cplx* masks, i64 mask_count, const cplx* reference, i64 has_reference, const i64* positions, \
              i64 columns, cplx* x, real* variance

__device__ inline real ratio_of(real y, cplx p) { return y / fmax(sqrt(dot(p, p)), TINY); }

KERNEL reduce(VIEWS, const cplx* messages, const real* amplitudes, const double* scalars, double* sums,
              double gain, double v, double cap, const cplx* waves) {
    const i64 view = blockIdx.x / parts, first = view * height * width;
    const double *own = scalars + view * SCALARS, u = 1 / own[TAU];
    const real of_wave = own[POSTERIOR] * u / gain, of_message = own[GAMMA] * u;
    const real slope = u * u / (2 * (u + 2 * v)), offset = 2 * u * v / (u + 2 * v), most = cap * u;
    real sum = 0;
    FOR_EACH_PIXEL(i) {
        const cplx p = waves[first + i] * of_wave - messages[first + i] * of_message;
        sum += fmin(fmax(ratio_of(amplitudes[first + i], p) * slope + offset, TINY), most);
    }
    const double whole = block_sum(sum);
    if (threadIdx.x == 0) atomicAdd(sums + view, whole);
}

KERNEL plan_messages(VIEWS, double* scalars, double* sums, real* factors, double gain, double v, double d) {
    const i64 view = thread_number();
    if (view >= views) return;
    double* own = scalars + view * SCALARS;
    const double t = height * width / sums[view], tau = own[TAU], u = 1 / tau;
    const double fresh = fmax(t - tau, LEAST_SHARE * t);
    sums[view] = 0;
    factors[4 * view] = own[POSTERIOR] * u / gain;
    factors[4 * view + 1] = own[GAMMA] * u;
    factors[4 * view + 2] = (1 - d) * t * u / (u + 2 * v) / fresh;
    factors[4 * view + 3] = (1 - d) * (t * 2 * v / (u + 2 * v) - tau) / fresh;
    const double spread = (1 - d) / sqrt(fresh) + (d > 0 ? d / sqrt(own[GAMMA]) : 0);
    own[GAMMA] = 1 / (spread * spread);
}

KERNEL measure(VIEWS, cplx* messages, const real* amplitudes, const real* factors, double d, cplx* waves) {
    const i64 view = blockIdx.x / parts, first = view * height * width;
    const real* f = factors + 4 * view;
    FOR_EACH_PIXEL(i) {
        const cplx old = messages[first + i], p = waves[first + i] * f[0] - old * f[1];
        const cplx message = p * (ratio_of(amplitudes[first + i], p) * f[2] + f[3]) + old * (real)d;
        messages[first + i] = message;
        waves[first + i] = message;
    }
}

// For one view, as the models with later masks have.
KERNEL modulate(VIEWS, const cplx* mask, i64 conjugated, cplx* waves) {
    FOR_EACH_PIXEL(i) waves[i] = waves[i] * (conjugated ? conjugate(mask[i]) : mask[i]);
}

// One thread for each pixel of the object, so that overlapping views need no atomic adds.
KERNEL gather(VIEWS, MODEL, i64 rows, const real* prior, const double* scalars, double gain, const cplx* waves) {
    const i64 pixel = thread_number(), row = pixel / columns, column = pixel % columns;
    if (row >= rows) return;
    const real scale = 1 / gain;
    cplx sum = {0, 0};
    real precision = prior[pixel];
    for (i64 view = 0; view < views; view++) {
        const i64 r = row - positions[2 * view], c = column - positions[2 * view + 1];
        if (r < 0 || r >= height || c < 0 || c >= width) continue;
        const i64 i = r * width + c;
        const real weight = scalars[view * SCALARS + GAMMA];
        const cplx mask = masks[(mask_count > 1 ? view : 0) * height * width + i];
        cplx wave = waves[view * height * width + i] * scale;
        if (has_reference) wave = wave - reference[i];
        sum = sum + conjugate(mask) * wave * weight;
        precision += dot(mask, mask) * weight;
    }
    variance[pixel] = 1 / precision;
    x[pixel] = sum * (1 / precision);
}

KERNEL scatter(VIEWS, MODEL, double* sums, cplx* waves) {
    const i64 view = blockIdx.x / parts, corner = positions[2 * view] * columns + positions[2 * view + 1];
    real sum = 0;
    FOR_EACH_PIXEL(i) {
        const i64 pixel = corner + i / width * columns + i % width;
        const cplx mask = masks[(mask_count > 1 ? view : 0) * height * width + i], wave = mask * x[pixel];
        waves[view * height * width + i] = has_reference ? wave + reference[i] : wave;
        sum += dot(mask, mask) * variance[pixel];
    }
    const double whole = block_sum(sum);
    if (threadIdx.x == 0) atomicAdd(sums + view, whole);
}

KERNEL finish_views(VIEWS, double* scalars, double* sums) {
    const i64 view = thread_number();
    if (view >= views) return;
    double* own = scalars + view * SCALARS;
    own[POSTERIOR] = height * width / sums[view];
    own[TAU] = fmax(own[POSTERIOR] - own[GAMMA], LEAST_SHARE * own[POSTERIOR]);
    sums[view] = 0;
}
