// Strong linear optical simulation (SLOS), forward and backward. blocks/__init__.py defines levels, blocks, rows and
// groups. The tables are those of blocks/edges.py, with the tails as kernels.py turns them.
//
// V = U[:, sources] is the light. A complex z has the gradient gz = dL/dRe z + i dL/dIm z.

enum { START, SIZE, TAIL_ROW, PARENTS, PARENTS_END, TAIL_PARENT, TAIL_PARENTS,
       CHILDREN, CHILDREN_END, TAIL_CHILD, TAIL_CHILDREN, BLOCK_FIELDS };
#define MODE_BITS 16
#define MODE_MASK 0xffff

// A launch passes only numbers and arrays. These are the parameters that kernels have in common; kernels.py has a
// named tuple for each list. `n` counts photons, and `pitch` the complex numbers in one mode of one set's light.
#define SHAPE i64 rows, i64 batch, i64 modes, i64 n, i64 pitch
#define AMPLITUDES i64 lanes, i64 positions, cplx* amplitudes
#define LEVEL const cplx* lights, const i64* blocks, const i64* pieces, i64 piece_count, i64 level
#define EDGES const i64* heads, const int* tails, i64 tail_rows
#define RESULT const real* bunching, i64 outputs, i64 is_complex

// A row's V[mode, photon] is at LIGHT_OF(row) + mode * pitch + photon.
#define LIGHT_OF(row) ((row) / batch * modes * pitch + (row) % batch * n)
// While gV is added up, its real part is at SUM_OF(...), and its imaginary part `rows` further on.
#define SUM_OF(copy, photon, mode, row) ((((copy) * n + (photon)) * modes + (mode)) * 2 * rows + (row))

// A launch does one level of all groups, and a warp takes one piece of one block of one group. Since
// `lanes` divides the warp, each thread stays on one row. It keeps the loads of UNROLL outcomes in flight.

#define UNROLL 8
#define EACH(k) _Pragma("unroll") for (int k = 0; k < UNROLL; k++)

// A thread's outcomes: numbers `first`, `first + stride`, ... of its block, as far as `left` from the first.
struct Share {
    const i64* block;
    cplx* values;  // the amplitudes of the thread's row
    i64 warp, row;
    int lanes, first, stride, left;

    __device__ Share(i64 rows, i64 width, i64 positions, cplx* amplitudes, const i64* blocks, const i64* pieces,
                     i64 piece_count) {
        warp = thread_number() / WARP;
        const i64 group = warp / piece_count, piece = pieces[warp % piece_count];
        block = blocks + (piece >> MODE_BITS) * BLOCK_FIELDS;
        lanes = (int)width;
        stride = WARP / lanes;
        row = group * lanes + threadIdx.x % lanes;
        values = amplitudes + (row < rows ? group * positions * lanes + threadIdx.x % lanes : 0);
        first = (int)(piece & MODE_MASK) + threadIdx.x % WARP / lanes;
        left = row < rows ? (int)block[SIZE] - first : 0;
    }

    __device__ bool has(int k) const { return k * stride < left; }
    // A head edge leads to a run. The thread's outcome k is WARP values on from its outcome k - 1.
    __device__ cplx* run(i64 start) const { return values + (start + first) * lanes; }
    __device__ cplx of_run(const cplx* run, int k) const { return has(k) ? run[k * WARP] : cplx{0, 0}; }
    __device__ int of_tail(const int* column, int k) const {
        return has(k) ? column[block[TAIL_ROW] + first + k * stride] : 0;
    }
};

//     c_level(s) = sum over j of V[j, level] c_(level-1)(s - j)
//     p(s) = |c_n(s)|^2 bunching(s),  or the amplitude c_n(s) sqrt(bunching(s)),  which the top level writes to `out`
KERNEL slos_forward(SHAPE, AMPLITUDES, LEVEL, EDGES, RESULT, real* out) {
    const Share my = Share(rows, lanes, positions, amplitudes, blocks, pieces, piece_count);
    if (!my.has(0)) return;
    const i64* block = my.block;
    const cplx *v = lights + LIGHT_OF(my.row) + level - 1, *tail_end = my.values + block[TAIL_PARENT] * lanes;
    cplx sum[UNROLL] = {}, parent[UNROLL];
    for (i64 e = block[PARENTS]; e < block[PARENTS_END]; e++) {
        const cplx factor = v[(heads[e] & MODE_MASK) * pitch], *run = my.run(heads[e] >> MODE_BITS);
        EACH(k) parent[k] = my.of_run(run, k);
        EACH(k) sum[k] = sum[k] + factor * parent[k];
    }
    for (i64 t = 0; t < block[TAIL_PARENTS]; t++) {
        int edge[UNROLL];
        EACH(k) edge[k] = my.of_tail(tails + t * tail_rows, k);
        EACH(k) parent[k] = edge[k] ? tail_end[(edge[k] >> MODE_BITS) * my.lanes] : cplx{0, 0};
        EACH(k) sum[k] = sum[k] + v[(edge[k] & MODE_MASK) * pitch] * parent[k];
    }
    cplx* own = my.run(block[START]);
    EACH(k) if (my.has(k)) own[k * WARP] = sum[k];
    if (level < n) return;
    const i64 outcome = block[START] + my.first - (positions - outputs);
    real weight[UNROLL];
    EACH(k) weight[k] = my.has(k) ? bunching[outcome + k * my.stride] : 0;
    const i64 at = my.row * outputs + outcome;
    if (is_complex) {
        EACH(k) if (my.has(k)) ((cplx*)out)[at + k * my.stride] = sum[k] * sqrt(weight[k]);
    } else {
        EACH(k) if (my.has(k)) out[at + k * my.stride] = dot(sum[k], sum[k]) * weight[k];
    }
}

// Unbunched probabilities are divided by their row's total. The gradient for the raw ones is then
// (g - shift) / total, where the shift is the sum of g p. Each row has `parts` blocks of threads, which add to its sum.
#define PARTS i64 parts, i64 outputs
#define EACH_OF_PART(i) \
    for (i64 i = blockIdx.x / parts * outputs + blockIdx.x % parts * blockDim.x + threadIdx.x; \
         i < (blockIdx.x / parts + 1) * outputs; i += parts * blockDim.x)

__device__ inline real reciprocal(double total) {
    const double tiny = sizeof(real) == 4 ? 1.1754943508222875e-38 : 2.2250738585072014e-308;
    return 1 / (real)fmax(total, tiny);
}

KERNEL add_totals(PARTS, double* totals, const real* raw) {
    double sum = 0;
    EACH_OF_PART(i) sum += raw[i];
    sum = block_sum(sum);
    if (threadIdx.x == 0) atomicAdd(totals + blockIdx.x / parts, sum);
}

KERNEL normalise(PARTS, const double* totals, real* raw) {
    const real scale = reciprocal(totals[blockIdx.x / parts]);
    EACH_OF_PART(i) raw[i] *= scale;
}

KERNEL add_shifts(PARTS, double* shifts, const real* grad, const real* probabilities) {
    double sum = 0;
    EACH_OF_PART(i) sum += grad[i] * probabilities[i];
    sum = block_sum(sum);
    if (threadIdx.x == 0) atomicAdd(shifts + blockIdx.x / parts, sum);
}

KERNEL clear_norms(i64 rows, double* totals, double* shifts) {
    if (thread_number() < rows) totals[thread_number()] = shifts[thread_number()] = 0;
}

//     gc_n(s) = 2 c_n(s) bunching(s) g(s),  in place, where g is the gradient for p
//     gc_n(s) = sqrt(bunching(s)) g(s),  where g is that for the amplitude
// Each group has `parts` blocks of threads. In Fock space, the totals are 1 and the shifts 0.
KERNEL slos_seed(SHAPE, AMPLITUDES, RESULT, i64 parts, const double* totals, const double* shifts, const real* grad) {
    const unsigned w = (unsigned)lanes, group = blockIdx.x / (unsigned)parts;
    const i64 outcome = (i64)(blockIdx.x % (unsigned)parts) * (blockDim.x / w) + threadIdx.x / w;
    const i64 row = group * lanes + threadIdx.x % w;
    if (row >= rows || outcome >= outputs) return;
    cplx& value = amplitudes[((group + 1) * positions - outputs + outcome) * lanes + threadIdx.x % w];
    const i64 at = row * outputs + outcome;
    if (is_complex) value = cplx{grad[2 * at], grad[2 * at + 1]} * sqrt(bunching[outcome]);
    else value = value * reciprocal(totals[row]) * (2 * bunching[outcome] * (grad[at] - (real)shifts[row]));
}

//     gV[j, level + 1] += sum over s of conj(c_level(s)) gc_(level+1)(s + j)
//     gc_level(s) = sum over j of conj(V[j, level + 1]) gc_(level+1)(s + j),  in place
// Warps spread their atomic adds over several `copies` of the sums.
// A thread reads only its own part of the level, so no barrier is needed.
// A block's tail has `TAIL_CHILDREN + gap * TAIL_PARENTS` modes, since `gap` is 1 where none may hold two photons.
KERNEL slos_backward(SHAPE, AMPLITUDES, LEVEL, EDGES, i64 gap, double* sums, i64 copies) {
    const Share my = Share(rows, lanes, positions, amplitudes, blocks, pieces, piece_count);
    if (my.row - threadIdx.x % my.lanes >= rows) return;  // other padding rows take part in the shuffles
    const i64 *block = my.block, row = my.row < rows ? my.row : 0;
    const cplx *v = lights + LIGHT_OF(row) + level, *tail_end = my.values + block[TAIL_CHILD] * lanes;
    const bool adds = my.row < rows && threadIdx.x % WARP < my.lanes;  // the thread that gets its row's sum
    sums += SUM_OF(my.warp % copies, level, 0, row);
    cplx *own = my.run(block[START]), value[UNROLL], grad[UNROLL] = {}, child[UNROLL];
    EACH(k) value[k] = my.of_run(own, k);

    const auto take_children = [&](i64 mode) {
        const cplx factor = conjugate(v[mode * pitch]);
        cplx sum = {0, 0};
        EACH(k) {
            grad[k] = grad[k] + factor * child[k];
            sum = sum + conjugate(value[k]) * child[k];
        }
        sum = {warp_sum(sum.re, my.lanes), warp_sum(sum.im, my.lanes)};
        if (!adds) return;
        atomicAdd(sums + SUM_OF(0, 0, mode, 0), (double)sum.re);
        atomicAdd(sums + SUM_OF(0, 0, mode, rows), (double)sum.im);
    };
    for (i64 e = block[CHILDREN]; e < block[CHILDREN_END]; e++) {
        const cplx* run = my.run(heads[e] >> MODE_BITS);
        EACH(k) child[k] = my.of_run(run, k);
        take_children(heads[e] & MODE_MASK);
    }
    for (i64 t = 0; t < block[TAIL_CHILDREN] + gap * block[TAIL_PARENTS]; t++) {
        int offset[UNROLL];
        EACH(k) offset[k] = my.of_tail(tails + (modes - 1 - t) * tail_rows, k);
        EACH(k) child[k] = offset[k] ? tail_end[(i64)offset[k] * my.lanes] : cplx{0, 0};
        take_children(modes - 1 - t);
    }
    if (level == 0) return;  // nothing reads its gradient, and the next forward pass needs its 1
    EACH(k) if (my.has(k)) own[k * WARP] = grad[k];
}

// Takes the light's gradient out of `sums`, leaving zeros. It also clears the two gradients that optics.cu adds to.
KERNEL slos_gather(SHAPE, double* sums, i64 copies, cplx* grads, i64 angle_count, i64 input_count, real* grad_angles,
                   real* grad_inputs) {
    for (i64 i = thread_number(); i < angle_count; i += thread_count()) grad_angles[i] = 0;
    for (i64 i = thread_number(); i < input_count; i += thread_count()) grad_inputs[i] = 0;
    if (thread_number() >= rows * modes * n) return;
    const i64 row = thread_number() % rows, mode = thread_number() / rows % modes;
    const i64 photon = thread_number() / rows / modes;
    double re = 0, im = 0, *sum = sums + SUM_OF(0, photon, mode, row);
    for (i64 copy = 0; copy < copies; copy++) {
        re += sum[SUM_OF(copy, 0, 0, 0)];
        im += sum[SUM_OF(copy, 0, 0, rows)];
    }
    for (i64 copy = 0; copy < copies; copy++) sum[SUM_OF(copy, 0, 0, 0)] = sum[SUM_OF(copy, 0, 0, rows)] = 0;
    grads[LIGHT_OF(row) + mode * pitch + photon] = {(real)re, (real)im};
}
