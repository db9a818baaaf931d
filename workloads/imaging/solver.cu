// The solver's steps, in the symbols of solver.py. Every per-view number and the damping stay on the device, so the
// loop never waits for the host, and one recorded graph serves all iterations.

#define TINY ((real)1e-12)
#define LEAST_VARIANCE 1e-10
#define LEAST_SHARE 0.01

// A row of State.precisions.
struct Precisions {
    double t, gamma, tau;
};

// State.schedule; see damping.py.
struct Schedule {
    double step, misfit, accepted[3];
};

// The next s is of_correction * (the correction, carried back) + of_wave * (mask * x + r) + of_message * s.
struct Factors {
    real of_correction, of_wave, of_message;
};

// A launch passes only numbers and arrays, so parameters that belong together are lists.
// `sums` has an entry for each view and one for the misfit. The kernel that reads an entry clears it.
#define VIEWS i64 views, i64 height, i64 width, i64 parts
#define DETECTOR double* precisions, double* sums, double gain, double v
#define OPTICS const cplx* masks, i64 mask_count, const cplx* reference, i64 has_reference, const i64* positions
#define OBJECT cplx* x, real* variance, i64 rows, i64 columns

// `parts` blocks share the pixels of a view.
#define FOR_EACH_PIXEL(i) \
    for (i64 i = blockIdx.x % parts * blockDim.x + threadIdx.x; i < height * width; i += parts * blockDim.x)
#define MASK(view, i) masks[(mask_count > 1 ? view : 0) * height * width + i]
#define IN_OBJECT(view, i) ((positions[2 * view] + i / width) * columns + positions[2 * view + 1] + i % width)

// Turns the prediction into the correction e = (rho - 1) p, and adds q = u (1 - g + g rho / 2) to each view's sum.
// A bad pixel's y is NaN; there e = 0 and q = u.
KERNEL measure(VIEWS, DETECTOR, const real* amplitudes, double cap, i64 adapts, cplx* waves) {
    const i64 view = blockIdx.x / parts, first = view * height * width;
    const double u = fmax(1 / ((const Precisions*)precisions)[view].tau, LEAST_VARIANCE);
    const real kept = 2 * v / (u + 2 * v), slope = u / (u + 2 * v) / 2;
    const real scale = 1 / gain, least = TINY / u, most = cap;
    real sum = 0, misfit = 0;
    FOR_EACH_PIXEL(i) {
        const cplx p = waves[first + i] * scale;
        const real y = amplitudes[first + i], size = fmax(sqrt(dot(p, p)), TINY), rho = y / size;
        const bool bad = y != y;
        waves[first + i] = p * (bad ? 0 : rho - 1);
        sum += fmin(fmax(bad ? 1 : rho * slope + kept, least), most);
        if (adapts && !bad) {
            const real gap = (size - y) * kept, excess = fmax(gap, -2 * y - gap);  // |y + gap| - y
            misfit += excess * excess;
        }
    }
    if (adapts) {
        const double of_warp = warp_sum((double)misfit);
        if (threadIdx.x % WARP == 0) atomicAdd(sums + views, of_warp);
    }
    const double whole = block_sum(sum);
    if (threadIdx.x == 0) atomicAdd(sums + view, u * whole);
}

// A thread for each view: t' = 1 / <q>, gamma' = t' - 1 / u, the next message's factors, and the damped gamma.
KERNEL plan_messages(VIEWS, DETECTOR, const double* schedule, real* factors) {
    const i64 view = thread_number();
    if (view >= views) return;
    Precisions& own = ((Precisions*)precisions)[view];
    Factors& f = ((Factors*)factors)[view];
    const double step = ((const Schedule*)schedule)->step, d = 1 - step;
    const double t = height * width / sums[view], u = fmax(1 / own.tau, LEAST_VARIANCE);
    const double fresh = fmax(t - 1 / u, LEAST_SHARE * t), of_prediction = step * (t - 1 / u) / fresh / own.tau;
    sums[view] = 0;
    f.of_correction = step * t * u / (u + 2 * v) / fresh / gain;
    f.of_wave = of_prediction * own.t;
    f.of_message = d - of_prediction * own.gamma;
    const double deviation = step / sqrt(fresh) + (d > 0 ? d / sqrt(own.gamma) : 0);
    own.gamma = 1 / (deviation * deviation);
}

// One thread: the rule of damping.py.
KERNEL adapt_step(VIEWS, double* sums, double* schedule) {
    if (thread_number() > 0) return;
    const double growth = 1.4, shrinkage = 0.8, least_step = 0.05;
    Schedule& own = *(Schedule*)schedule;
    own.misfit = sums[views];
    sums[views] = 0;
    const double worst = fmax(own.accepted[0], fmax(own.accepted[1], own.accepted[2]));
    if (own.misfit <= worst || worst < 0 || own.step <= least_step) {
        own.accepted[2] = own.accepted[1];
        own.accepted[1] = own.accepted[0];
        own.accepted[0] = own.misfit;
        own.step = fmin(own.step * growth, 1.0);
    } else {
        own.step = fmax(own.step * shrinkage, least_step);
    }
}

// For one view, as the models with later masks have.
KERNEL modulate(VIEWS, const cplx* mask, i64 conjugated, cplx* waves) {
    FOR_EACH_PIXEL(i) waves[i] = waves[i] * (conjugated ? conjugate(mask[i]) : mask[i]);
}

// Updates s. Then P = prior + sum(gamma w), x = sum(gamma conj(mask) (s - r)) / P, and variance = 1 / P.
// A thread for each pixel of the object, so that overlapping views need no atomic adds.
KERNEL gather(VIEWS, OPTICS, OBJECT, cplx* messages, const double* precisions, const real* prior, const real* factors,
              const cplx* waves) {
    const i64 pixel = thread_number(), row = pixel / columns, column = pixel % columns;
    if (row >= rows) return;
    const cplx old = x[pixel], zero = {0, 0};
    cplx sum = zero;
    real precision = prior[pixel];
    for (i64 view = 0; view < views; view++) {
        const i64 down = row - positions[2 * view], across = column - positions[2 * view + 1];
        if (down < 0 || down >= height || across < 0 || across >= width) continue;
        const i64 i = down * width + across, at = view * height * width + i;
        const real gamma = ((const Precisions*)precisions)[view].gamma;
        const Factors f = ((const Factors*)factors)[view];
        const cplx mask = MASK(view, i), r = has_reference ? reference[i] : zero;
        const cplx s = messages[at] * f.of_message + (mask * old + r) * f.of_wave + waves[at] * f.of_correction;
        messages[at] = s;
        sum = sum + conjugate(mask) * (s - r) * gamma;
        precision += dot(mask, mask) * gamma;
    }
    variance[pixel] = 1 / precision;
    x[pixel] = sum * (1 / precision);
}

// Adds w / P to each view's sum.
KERNEL spread(VIEWS, OPTICS, OBJECT, double* sums) {
    const i64 view = blockIdx.x / parts;
    real sum = 0;
    FOR_EACH_PIXEL(i) sum += dot(MASK(view, i), MASK(view, i)) * variance[IN_OBJECT(view, i)];
    const double whole = block_sum(sum);
    if (threadIdx.x == 0) atomicAdd(sums + view, whole);
}

// A thread for each view: t = 1 / <w / P> and tau = t - gamma.
KERNEL finish_views(VIEWS, double* precisions, double* sums) {
    const i64 view = thread_number();
    if (view >= views) return;
    Precisions& own = ((Precisions*)precisions)[view];
    own.t = height * width / sums[view];
    own.tau = fmax(own.t - own.gamma, LEAST_SHARE * own.t);
    sums[view] = 0;
}

// The wave mask * x + r, or with `predicts` the prediction p = (t wave - gamma s) / tau.
KERNEL scatter(VIEWS, OPTICS, OBJECT, const cplx* messages, const double* precisions, i64 predicts, cplx* waves) {
    const i64 view = blockIdx.x / parts, first = view * height * width;
    const Precisions own = ((const Precisions*)precisions)[view];
    const real of_wave = own.t / own.tau, of_message = own.gamma / own.tau;
    FOR_EACH_PIXEL(i) {
        cplx wave = MASK(view, i) * x[IN_OBJECT(view, i)];
        if (has_reference) wave = wave + reference[i];
        waves[first + i] = predicts ? wave * of_wave - messages[first + i] * of_message : wave;
    }
}
