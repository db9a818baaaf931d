"""The meshes and their adjoint on the CPU, applied to the source columns of the unitary only.

`light[set, mode]` is a row of complex numbers, one for each input and photon. The first mesh acts before
the inputs do, so it runs once on the first input's columns, which are then copied. The adjoint keeps no
tape: each step is unitary, so it is undone on the light and on its gradient alike.
"""

from typing import Any

import numpy as np

from backends.jit import inline, parallel, prange, routine, share
from backends.simd import Vec, conj, item, lanes, line, load, store, swap, total
from workloads.base import Host

_BALANCED = 0.5**0.5


@inline
def _times_i(z: Vec) -> Vec:
    return swap(conj(z))


@inline
def _phase(a: Vec, cos: float, sin: float) -> Vec:
    return a * cos + _times_i(a) * sin


@inline
def _split(a: Vec, b: Vec, cos: float, sin: float) -> tuple[Vec, Vec]:
    return a * cos + _times_i(b) * sin, b * cos + _times_i(a) * sin


@inline
def _cell(table: Host, cell: int) -> tuple[float, float, float, float]:
    """The cosines, or the sines, of `(θ1 / 2, φ1, θ2 / 2, φ2)`."""
    if table.shape[1] == 4:
        at = 4 * cell
        return item(table, at), item(table, at + 1), item(table, at + 2), item(table, at + 3)
    balanced = table.dtype.type(_BALANCED)
    return balanced, item(table, 2 * cell), balanced, item(table, 2 * cell + 1)


@routine
def _apply_mesh(light: Host, used: int, cos: Host, sin: Host) -> None:
    modes, pitch = light.shape
    full, cell = line(light), 0
    for column in range(modes):
        for top in range(column % 2, modes - 1, 2):
            c, s = _cell(cos, cell), _cell(sin, cell)
            for i in range(top * pitch, top * pitch + used, lanes(full)):
                a, b = _split(load(full, light, i), load(full, light, i + pitch), c[0], s[0])
                a, b = _split(_phase(a, c[1], s[1]), b, c[2], s[2])
                store(light, i, _phase(a, c[3], s[3]))
                store(light, i + pitch, b)
            cell += 1


@routine
def _undo_mesh(light: Host, grad: Host, used: int, cos: Host, sin: Host, out: Host) -> None:
    modes, pitch = light.shape
    full, cell = line(light), len(cos)
    for column in range(modes - 1, -1, -1):
        for top in range(modes - 2 - (modes - column) % 2, -1, -2):
            cell -= 1
            c, s = _cell(cos, cell), _cell(sin, cell)
            theta1 = phi1 = theta2 = phi2 = full
            for i in range(top * pitch, top * pitch + used, lanes(full)):
                a, b = load(full, light, i), load(full, light, i + pitch)
                ga, gb = load(full, grad, i), load(full, grad, i + pitch)
                phi2 += ga * _times_i(a)
                a, ga = _phase(a, c[3], -s[3]), _phase(ga, c[3], -s[3])
                theta2 += ga * _times_i(b) + gb * _times_i(a)
                (a, b), (ga, gb) = _split(a, b, c[2], -s[2]), _split(ga, gb, c[2], -s[2])
                phi1 += ga * _times_i(a)
                a, ga = _phase(a, c[1], -s[1]), _phase(ga, c[1], -s[1])
                theta1 += ga * _times_i(b) + gb * _times_i(a)
                (a, b), (ga, gb) = _split(a, b, c[0], -s[0]), _split(ga, gb, c[0], -s[0])
                store(light, i, a)
                store(light, i + pitch, b)
                store(grad, i, ga)
                store(grad, i + pitch, gb)
            if out.shape[1] == 4:
                out[cell, 0], out[cell, 1] = total(theta1) / 2, total(phi1)
                out[cell, 2], out[cell, 3] = total(theta2) / 2, total(phi2)
            else:
                out[cell, 0], out[cell, 1] = total(phi1), total(phi2)


@routine
def _forward_task(task: int, tasks: int, sources: Host, trig: Any, lights: Host) -> None:
    cos, sin, input_cos, input_sin = trig
    n, (batch, inputs), full = len(sources), input_cos.shape, line(lights)
    first, last = share(len(lights), task, tasks)
    for which in range(first, last):
        light = lights[which]
        for i in range(0, light.size, lanes(full)):
            store(light, i, full)
        for k in range(n):
            light[sources[k], 2 * k] = 1
        for mesh in range(cos.shape[1]):
            _apply_mesh(light, 2 * n * (batch if mesh else 1), cos[which, mesh], sin[which, mesh])
            if mesh > 0:
                continue
            for mode in range(len(light)):
                for b in range(batch - 1, -1, -1):
                    c, s = (input_cos[b, mode], input_sin[b, mode]) if mode < inputs else (1.0, 0.0)
                    for k in range(0, 2 * n, 2):
                        re, im, at = item(light[mode], k), item(light[mode], k + 1), 2 * n * b + k
                        light[mode, at], light[mode, at + 1] = c * re - s * im, c * im + s * re


@parallel
def forward(tasks: int, sources: Host, trig: Any, lights: Host) -> None:
    """`trig` holds the cosines and sines of the angles (beam splitters halved), then of the inputs."""
    if tasks == 1:
        _forward_task(tasks - 1, tasks, sources, trig, lights)
    else:
        for task in prange(tasks):
            _forward_task(np.intp(task), tasks, sources, trig, lights)


@routine
def _merge_inputs(light: Host, grad: Host, n: int, cos: Host, sin: Host, grad_inputs: Host) -> None:
    """Undo the inputs' phases, and add all inputs' gradients up in the first one's columns."""
    batch, inputs = cos.shape
    for mode in range(len(light)):
        row, g = light[mode], grad[mode]
        for b in range(batch):
            c, s = (cos[b, mode], sin[b, mode]) if mode < inputs else (1.0, 0.0)
            slope = 0.0
            for k in range(0, 2 * n, 2):
                at = 2 * n * b + k
                re, im, g_re, g_im = item(row, at), item(row, at + 1), item(g, at), item(g, at + 1)
                slope += g_im * re - g_re * im
                row[k], row[k + 1] = c * re + s * im, c * im - s * re
                g[at] = g[at + 1] = 0
                g[k] += c * g_re + s * g_im
                g[k + 1] += c * g_im - s * g_re
            if mode < inputs:
                grad_inputs[b, mode] += slope


@routine
def _backward_task(task: int, tasks: int, n: int, trig: Any, lights: Host, grads: Any) -> None:
    cos, sin, input_cos, input_sin = trig
    grad_light, scratch, grad_angles, grad_inputs = grads
    grad = scratch[task]
    first, last = share(len(lights), task, tasks)
    for which in range(first, last):
        light = lights[which]
        for mode in range(len(light)):
            for i in range(light.shape[1]):
                value = 0.0
                for part in range(len(grad_light)):
                    value += grad_light[part, which, mode, i]
                    grad_light[part, which, mode, i] = 0
                grad[mode, i] = value
        for mesh in range(cos.shape[1] - 1, -1, -1):
            if mesh == 0:
                _merge_inputs(light, grad, n, input_cos, input_sin, grad_inputs[task])
            used = 2 * n * (len(input_cos) if mesh else 1)
            _undo_mesh(light, grad, used, cos[which, mesh], sin[which, mesh], grad_angles[which, mesh])


@parallel
def backward(tasks: int, photons: int, trig: Any, lights: Host, grads: Any) -> None:
    """Take the light's gradient, leaving zeros, back to the angles and, by task, to the inputs."""
    if tasks == 1:
        _backward_task(tasks - 1, tasks, photons, trig, lights, grads)
    else:
        for task in prange(tasks):
            _backward_task(np.intp(task), tasks, photons, trig, lights, grads)
