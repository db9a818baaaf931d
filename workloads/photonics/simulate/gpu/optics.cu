// The light V = U[:, sources] of a circuit, and the gradients for its angles from that for V. One block of threads
// takes a row. Its threads share the photons, and the cells of a column: these act on different modes.
//
// With (ga, gb) the gradient just behind an element that acts on the light (a, b),
//     dL/dt = dot(ga, i a)                     for a phase exp(i t),
//     dL/dt = dot(ga, i b) + dot(gb, i a)      for a splitter (cos t, i sin t).
// The element is unitary, so the opposite angle then takes both the light and its gradient back in front of it.

// The parameters that kernels have in common. The light is laid out as slos.cu reads it.
#define LIGHT i64 batch, i64 modes, i64 n, i64 pitch, i64 input_count, cplx* lights
#define SOURCES const i64* sources, const real* entrance
#define VALUES const real* angles, const real* inputs
#define LIGHT_OF(row) ((row) / batch * modes * pitch + (row) % batch * n)

__device__ inline cplx turn(real angle) { return {cos(angle), sin(angle)}; }

__device__ inline void split(cplx& a, cplx& b, cplx by) {
    const cplx upper = a * by.re + times_i(b) * by.im;
    b = b * by.re + times_i(a) * by.im;
    a = upper;
}

__device__ inline void enter(cplx* light, i64 modes, i64 n, i64 pitch, SOURCES) {
    for (i64 i = threadIdx.x; i < modes * n; i += blockDim.x) {
        const i64 mode = i / n, photon = i % n;
        light[mode * pitch + photon] = {sources[photon] == mode ? entrance[photon] : 0, 0};
    }
    __syncthreads();
}

// ---- The built-in meshes, which need no table.

#define MESH i64 meshes, i64 cell_angles

struct Cell {
    cplx split1, phase1, split2, phase2;  // each as (cos, sin)
};

__device__ inline Cell cell_at(const real* a, i64 cell_angles) {
    if (cell_angles == 4) return {turn(a[0] / 2), turn(a[1]), turn(a[2] / 2), turn(a[3])};
    const real balanced = (real)0.70710678118654752440;
    return {{balanced, balanced}, turn(a[0]), {balanced, balanced}, turn(a[1])};
}

// A cell takes the light (a, b) in two neighbouring modes through theta1, phi1, theta2 and phi2:
//     beam splitter   a <- a cos(theta/2) + i b sin(theta/2), and b alike
//     phase           a <- a exp(i phi)
KERNEL mesh_forward(LIGHT, MESH, SOURCES, VALUES) {
    const i64 row = blockIdx.x;
    cplx* light = lights + LIGHT_OF(row);
    angles += row / batch * meshes * (modes * (modes - 1) / 2) * cell_angles;
    enter(light, modes, n, pitch, sources, entrance);
    for (i64 mesh = 0; mesh < meshes; mesh++) {
        for (i64 column = 0; column < modes; column++) {
            const i64 cells = (modes - column % 2) / 2;
            for (i64 i = threadIdx.x; i < cells * n; i += blockDim.x) {
                const i64 place = i / n, photon = i % n;
                const Cell cell = cell_at(angles + place * cell_angles, cell_angles);
                cplx* upper = light + (column % 2 + 2 * place) * pitch + photon;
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
            const i64 mode = i / n, photon = i % n;
            cplx& value = light[mode * pitch + photon];
            value = value * turn(inputs[row % batch * input_count + mode]);
        }
        __syncthreads();
    }
}

KERNEL mesh_backward(LIGHT, MESH, cplx* grads, VALUES, real* grad_angles, real* grad_inputs) {
    const i64 row = blockIdx.x;
    cplx *light = lights + LIGHT_OF(row), *grad = grads + LIGHT_OF(row);
    i64 first = (row / batch + 1) * meshes * (modes * (modes - 1) / 2) * cell_angles;  // of a column's angles
    for (i64 mesh = meshes - 1; mesh >= 0; mesh--) {
        for (i64 i = threadIdx.x; mesh == 0 && i < input_count * n; i += blockDim.x) {
            const i64 mode = i / n, photon = i % n;
            const i64 at = mode * pitch + photon, input = row % batch * input_count + mode;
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
                const i64 place = i / n, photon = i % n;
                const i64 angle = first + place * cell_angles, at = (column % 2 + 2 * place) * pitch + photon;
                const Cell cell = cell_at(angles + angle, cell_angles);
                cplx a = light[at], b = light[at + pitch], ga = grad[at], gb = grad[at + pitch];
                for (int half = 1; half >= 0; half--) {
                    const cplx phase = conjugate(half ? cell.phase2 : cell.phase1);
                    const cplx splitter = conjugate(half ? cell.split2 : cell.split1);
                    const bool has_theta = cell_angles == 4;
                    real* out = grad_angles + angle + half * cell_angles / 2;  // (theta, phi), or phi alone
                    atomicAdd(out + has_theta, dot(ga, times_i(a)));
                    a = a * phase;
                    ga = ga * phase;
                    if (has_theta) atomicAdd(out, (dot(ga, times_i(b)) + dot(gb, times_i(a))) / 2);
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

// ---- General circuits, from the tables of columns.py. A cell is a run of phases and splitters within two
// neighbouring modes, or one row of a fixed matrix. A matrix's rows are put aside until all have read their modes.

enum { PHASE, SPLITTER };
enum { FIXED, WEIGHT, INPUT };
struct Column { i64 first_cell, has_matrix; };
struct Run { i64 mode, width, first, end, row; };  // `first` to `end` are its turns; with `row` >= 0, its entries
struct Turn { i64 kind, is_lower, source, index; };

#define ELEMENTS i64 weight_count, i64 column_count, const i64* column_table, const i64* run_table, \
                 const i64* turn_table, const real* linear_forms, cplx* spares
#define USE_TABLES const Column* columns = (const Column*)column_table; \
                   const Run* runs = (const Run*)run_table; \
                   const Turn* turns = (const Turn*)turn_table
#define EACH_OF_COLUMN(i, c) \
    for (i64 i = columns[c].first_cell * n + threadIdx.x; i < columns[c + 1].first_cell * n; i += blockDim.x)

//     t = offset + scale x
__device__ inline real angle_of(Turn element, const real* form, const real* weights, const real* inputs) {
    if (element.source == FIXED) return form[1];
    return form[1] + form[0] * (element.source == WEIGHT ? weights : inputs)[element.index];
}

__device__ inline void take(Turn element, cplx by, cplx& a, cplx& b) {
    if (element.kind == SPLITTER) split(a, b, by);
    else if (element.is_lower) b = b * by;
    else a = a * by;
}

__device__ inline cplx row_times(Run run, const cplx* entries, const cplx* values, i64 pitch) {
    cplx sum = {0, 0};
    for (i64 k = 0; k < run.width; k++) sum = sum + entries[run.first + k] * values[(run.mode + k) * pitch];
    return sum;
}

KERNEL elements_forward(LIGHT, ELEMENTS, const cplx* matrices, SOURCES, VALUES) {
    USE_TABLES;
    const i64 row = blockIdx.x;
    cplx *light = lights + LIGHT_OF(row), *spare = spares + row * 2 * modes * n;
    const real *weights = angles + row / batch * weight_count, *own_inputs = inputs + row % batch * input_count;
    enter(light, modes, n, pitch, sources, entrance);
    for (i64 c = 0; c < column_count; c++) {
        EACH_OF_COLUMN(i, c) {
            const Run run = runs[i / n];
            if (run.row >= 0) {
                spare[run.row * n + i % n] = row_times(run, matrices, light + i % n, pitch);
                continue;
            }
            const i64 upper = run.mode * pitch + i % n, lower = upper + (run.width - 1) * pitch;
            cplx a = light[upper], b = light[lower];
            for (i64 e = run.first; e < run.end; e++)
                take(turns[e], turn(angle_of(turns[e], linear_forms + 2 * e, weights, own_inputs)), a, b);
            light[lower] = b;
            light[upper] = a;  // last, since a cell of one mode has no other
        }
        __syncthreads();
        if (!columns[c].has_matrix) continue;
        EACH_OF_COLUMN(i, c) {
            const i64 mode = runs[i / n].row;
            if (mode >= 0) light[mode * pitch + i % n] = spare[mode * n + i % n];
        }
        __syncthreads();
    }
}

// A matrix need not be quite unitary, so its inverse takes the light back, and its adjoint the gradient.
KERNEL elements_backward(LIGHT, ELEMENTS, const cplx* inverses, const cplx* adjoints, cplx* grads, VALUES,
                         real* grad_angles, real* grad_inputs) {
    USE_TABLES;
    const i64 row = blockIdx.x, first_weight = row / batch * weight_count, first_input = row % batch * input_count;
    cplx *light = lights + LIGHT_OF(row), *grad = grads + LIGHT_OF(row);
    cplx *spare = spares + row * 2 * modes * n, *spare_grad = spare + modes * n;
    for (i64 c = column_count - 1; c >= 0; c--) {
        EACH_OF_COLUMN(i, c) {
            const Run run = runs[i / n];
            if (run.row >= 0) {
                spare[run.row * n + i % n] = row_times(run, inverses, light + i % n, pitch);
                spare_grad[run.row * n + i % n] = row_times(run, adjoints, grad + i % n, pitch);
                continue;
            }
            const i64 upper = run.mode * pitch + i % n, lower = upper + (run.width - 1) * pitch;
            cplx a = light[upper], b = light[lower], ga = grad[upper], gb = grad[lower];
            for (i64 e = run.end - 1; e >= run.first; e--) {
                const Turn element = turns[e];
                const real* form = linear_forms + 2 * e;
                const real slope = element.kind == SPLITTER ? dot(ga, times_i(b)) + dot(gb, times_i(a))
                                 : element.is_lower ? dot(gb, times_i(b)) : dot(ga, times_i(a));
                if (element.source == WEIGHT) atomicAdd(grad_angles + first_weight + element.index, form[0] * slope);
                if (element.source == INPUT) atomicAdd(grad_inputs + first_input + element.index, form[0] * slope);
                const cplx back = conjugate(turn(angle_of(element, form, angles + first_weight, inputs + first_input)));
                take(element, back, a, b);
                take(element, back, ga, gb);
            }
            light[lower] = b;
            grad[lower] = gb;
            light[upper] = a;
            grad[upper] = ga;
        }
        __syncthreads();
        if (!columns[c].has_matrix) continue;
        EACH_OF_COLUMN(i, c) {
            const i64 mode = runs[i / n].row;
            if (mode < 0) continue;
            light[mode * pitch + i % n] = spare[mode * n + i % n];
            grad[mode * pitch + i % n] = spare_grad[mode * n + i % n];
        }
        __syncthreads();
    }
}
