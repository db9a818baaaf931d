// The meshes and SLOS, forward and backward. The tables are those of edges.py, the layout that of layout.py,
// and mesh_kernels.py and slos_kernels.py explain the mathematics.

enum { START, SIZE, TAIL_ROW, PARENTS, PARENTS_END, TAIL_PARENT, TAIL_PARENTS,
       CHILDREN, CHILDREN_END, TAIL_CHILD, TAIL_CHILDREN, BLOCK_FIELDS };
#define MODE_BITS 16
#define MODE_MASK 0xffff

// Every kernel starts with these. `pitch` counts the complex numbers of one mode of one set's light.
#define SHAPE i64 rows, i64 batch, i64 modes, i64 n, i64 pitch
#define LIGHT_OF(row) ((row) / batch * modes * pitch + (row) % batch * n)

__device__ inline cplx turn(real angle) { return {cos(angle), sin(angle)}; }

struct Cell {
    cplx split1, phase1, split2, phase2;  // each as (cos, sin)
};

__device__ inline Cell cell_at(const real* a, i64 cell_angles) {
    if (cell_angles == 4) return {turn(a[0] / 2), turn(a[1]), turn(a[2] / 2), turn(a[3])};
    const real balanced = (real)0.70710678118654752440;
    return {{balanced, balanced}, turn(a[0]), {balanced, balanced}, turn(a[1])};
}

__device__ inline void split(cplx& a, cplx& b, cplx by) {
    const cplx upper = a * by.re + times_i(b) * by.im;
    b = b * by.re + times_i(a) * by.im;
    a = upper;
}

// One block for each row; its threads share the cells of a column and the photons.
KERNEL mesh_forward(SHAPE, i64 meshes, i64 cell_angles, i64 input_count, const real* angles, const real* inputs,
                    const i64* sources, cplx* lights) {
    const i64 row = blockIdx.x;
    cplx* light = lights + LIGHT_OF(row);
    angles += row / batch * meshes * (modes * (modes - 1) / 2) * cell_angles;
    for (i64 i = threadIdx.x; i < modes * n; i += blockDim.x)
        light[i / n * pitch + i % n] = {(real)(sources[i % n] == i / n), 0};
    __syncthreads();
    for (i64 mesh = 0; mesh < meshes; mesh++) {
        for (i64 column = 0; column < modes; column++) {
            const i64 cells = (modes - column % 2) / 2;
            for (i64 i = threadIdx.x; i < cells * n; i += blockDim.x) {
                const Cell cell = cell_at(angles + i / n * cell_angles, cell_angles);
                cplx* upper = light + (column % 2 + 2 * (i / n)) * pitch + i % n;
                cplx a = upper[0], b = upper[pitch];
                split(a, b, cell.split1);
                a = a * cell.phase1;
                split(a, b, cell.split2);
                upper[0] = a * cell.phase2;
                upper[pitch] = b;
            }
            angles += cells * cell_angles;
            __syncthreads();
        }
        if (mesh > 0) continue;
        for (i64 i = threadIdx.x; i < input_count * n; i += blockDim.x) {
            cplx& value = light[i / n * pitch + i % n];
            value = value * turn(inputs[row % batch * input_count + i / n]);
        }
        __syncthreads();
    }
}

// Takes the light's gradient out of `sums`, leaving zeros, and adds to `grad_angles` and `grad_inputs`.
KERNEL mesh_backward(SHAPE, i64 meshes, i64 cell_angles, i64 input_count, const real* angles, const real* inputs,
                     cplx* lights, cplx* grads, double* sums, i64 copies, real* grad_angles, real* grad_inputs) {
    const i64 row = blockIdx.x;
    cplx *light = lights + LIGHT_OF(row), *grad = grads + LIGHT_OF(row);
    for (i64 i = threadIdx.x; i < modes * n; i += blockDim.x) {
        double re = 0, im = 0;
        for (i64 copy = 0; copy < copies; copy++) {
            double* sum = sums + 2 * (LIGHT_OF(copy * rows + row) + i / n * pitch + i % n);
            re += sum[0];
            im += sum[1];
            sum[0] = sum[1] = 0;
        }
        grad[i / n * pitch + i % n] = {(real)re, (real)im};
    }
    __syncthreads();
    i64 first = (row / batch + 1) * meshes * (modes * (modes - 1) / 2) * cell_angles;
    for (i64 mesh = meshes - 1; mesh >= 0; mesh--) {
        for (i64 i = threadIdx.x; mesh == 0 && i < input_count * n; i += blockDim.x) {
            const i64 at = i / n * pitch + i % n, input = row % batch * input_count + i / n;
            const cplx back = conjugate(turn(inputs[input]));
            atomicAdd(grad_inputs + input, dot(grad[at], times_i(light[at])));
            light[at] = light[at] * back;
            grad[at] = grad[at] * back;
        }
        __syncthreads();
        for (i64 column = modes - 1; column >= 0; column--) {
            const i64 cells = (modes - column % 2) / 2;
            first -= cells * cell_angles;
            for (i64 i = threadIdx.x; i < cells * n; i += blockDim.x) {
                const i64 angle = first + i / n * cell_angles, at = (column % 2 + 2 * (i / n)) * pitch + i % n;
                const Cell cell = cell_at(angles + angle, cell_angles);
                cplx a = light[at], b = light[at + pitch], ga = grad[at], gb = grad[at + pitch];
                for (int half = 1; half >= 0; half--) {
                    const cplx phase = conjugate(half ? cell.phase2 : cell.phase1);
                    const cplx splitter = conjugate(half ? cell.split2 : cell.split1);
                    real* out = grad_angles + angle + half * cell_angles / 2;
                    atomicAdd(out + (cell_angles == 4), dot(ga, times_i(a)));
                    a = a * phase;
                    ga = ga * phase;
                    if (cell_angles == 4) atomicAdd(out, (dot(ga, times_i(b)) + dot(gb, times_i(a))) / 2);
                    split(a, b, splitter);
                    split(ga, gb, splitter);
                }
                light[at] = a;
                light[at + pitch] = b;
                grad[at] = ga;
                grad[at + pitch] = gb;
            }
            __syncthreads();
        }
    }
}

// One level of all groups. A warp takes one block of one group, and each of its threads stays on one row,
// since `lanes` divides the warp. `out` receives the probabilities if this is the top level.
KERNEL slos_forward(SHAPE, i64 lanes, i64 positions, cplx* amplitudes, const cplx* lights, const i64* blocks,
                    i64 first_block, i64 block_count, i64 level, const i64* parents, const i64* tails,
                    i64 tail_width, const real* weights, i64 outputs, real* out) {
    const i64 warp = thread_number() / WARP, group = warp / block_count;
    const int w = (int)lanes, lane = threadIdx.x % w;
    const i64 row = group * w + lane;
    if (row >= rows) return;
    const i64* block = blocks + (first_block + warp % block_count) * BLOCK_FIELDS;
    const cplx* u = lights + LIGHT_OF(row) + level - 1;
    cplx* values = amplitudes + group * positions * w + lane;
    for (i64 s = threadIdx.x % WARP / w; s < block[SIZE]; s += WARP / w) {
        cplx sum = {0, 0};
        for (i64 e = block[PARENTS]; e < block[PARENTS_END]; e++)
            sum = sum + u[(parents[e] & MODE_MASK) * pitch] * values[((parents[e] >> MODE_BITS) + s) * w];
        for (i64 t = 0; t < block[TAIL_PARENTS]; t++) {
            const i64 edge = tails[(block[TAIL_ROW] + s) * tail_width + t];
            if ((edge & MODE_MASK) == modes) break;
            sum = sum + u[(edge & MODE_MASK) * pitch] * values[(block[TAIL_PARENT] + (edge >> MODE_BITS)) * w];
        }
        values[(block[START] + s) * w] = sum;
        if (level == n) {
            const i64 outcome = block[START] + s - (positions - outputs);
            out[row * outputs + outcome] = dot(sum, sum) * weights[outcome];
        }
    }
}

// Turns the top level into its own gradient.
KERNEL slos_seed(SHAPE, i64 lanes, i64 positions, cplx* amplitudes, const real* weights, i64 outputs,
                 const real* grad) {
    const i64 i = thread_number(), group = i / (outputs * lanes), within = i % (outputs * lanes);
    const i64 outcome = within / lanes, row = group * lanes + within % lanes;
    if (row >= rows) return;
    cplx& value = amplitudes[(group * positions + positions - outputs) * lanes + within];
    value = value * (2 * weights[outcome] * grad[row * outputs + outcome]);
}

__device__ inline void add_to(double* sum, cplx value) {
    atomicAdd(sum, (double)value.re);
    atomicAdd(sum + 1, (double)value.im);
}

// Overwrites one level with its gradient, and adds to that of the light. Warps spread their atomic adds
// over several `copies` of the sums. A thread reads only its own part of the level, so no barrier is needed.
KERNEL slos_backward(SHAPE, i64 lanes, i64 positions, cplx* amplitudes, const cplx* lights, const i64* blocks,
                     i64 first_block, i64 block_count, i64 level, const i64* children, const i64* tails,
                     i64 tail_width, double* sums, i64 copies) {
    const i64 warp = thread_number() / WARP, group = warp / block_count;
    const int w = (int)lanes, lane = threadIdx.x % w, stride = WARP / w, first = threadIdx.x % WARP / w;
    if (group * w >= rows) return;
    const i64 row = group * w + lane;
    const i64* block = blocks + (first_block + warp % block_count) * BLOCK_FIELDS;
    const i64 size = row < rows ? block[SIZE] : 0;  // padding rows only take part in the shuffles
    const i64 column = LIGHT_OF(warp % copies * rows + row) + level;
    cplx* values = amplitudes + group * positions * w + lane;
    cplx* own = values + block[START] * w;

    for (i64 e = block[CHILDREN]; e < block[CHILDREN_END]; e++) {
        const cplx* child = values + (children[e] >> MODE_BITS) * w;
        cplx sum = {0, 0};
        for (i64 s = first; s < size; s += stride) sum = sum + conjugate(own[s * w]) * child[s * w];
        sum = {warp_sum(sum.re, w), warp_sum(sum.im, w)};
        if (first == 0 && size > 0) add_to(sums + 2 * (column + (children[e] & MODE_MASK) * pitch), sum);
    }
    for (i64 t = 0; t < block[TAIL_CHILDREN]; t++) {
        cplx sum = {0, 0};
        i64 mode = -1;
        for (i64 s = first; s < size; s += stride) {
            const i64 edge = tails[(block[TAIL_ROW] + s) * tail_width + t];
            if (mode >= 0 && mode != (edge & MODE_MASK)) {
                add_to(sums + 2 * (column + mode * pitch), sum);
                sum = {0, 0};
            }
            mode = edge & MODE_MASK;
            sum = sum + conjugate(own[s * w]) * values[(block[TAIL_CHILD] + (edge >> MODE_BITS)) * w];
        }
        if (mode >= 0) add_to(sums + 2 * (column + mode * pitch), sum);
    }
    if (level == 0) return;  // nothing reads its gradient, and the next forward pass needs its 1
    const cplx* u = lights + LIGHT_OF(row) + level;
    for (i64 s = first; s < size; s += stride) {
        cplx sum = {0, 0};
        for (i64 e = block[CHILDREN]; e < block[CHILDREN_END]; e++)
            sum = sum + conjugate(u[(children[e] & MODE_MASK) * pitch]) * values[((children[e] >> MODE_BITS) + s) * w];
        for (i64 t = 0; t < block[TAIL_CHILDREN]; t++) {
            const i64 edge = tails[(block[TAIL_ROW] + s) * tail_width + t];
            sum = sum + conjugate(u[(edge & MODE_MASK) * pitch]) * values[(block[TAIL_CHILD] + (edge >> MODE_BITS)) * w];
        }
        own[s * w] = sum;
    }
}
