"""Removing ambiguities. A scan fits just as well if the probe undoes a factor, ramp or shift of the object."""

from collections.abc import Collection

import numpy as np

from workloads.base import Host
from workloads.imaging.refining.model import shifted
from workloads.imaging.refining.scan import Estimate, Refinable

ROUNDS = 6  # of Gauss-Newton, from the nearest whole pixel


def normalised(estimate: Estimate, start: Estimate, refine: Collection[Refinable]) -> Estimate:
    """The same fit with a mean flux of 1, and a probe of the start's power whose modes are orthogonal and descend."""
    x = estimate.object
    probe = estimate.probe
    flux = estimate.flux
    factor = float(flux.mean()) ** 0.5
    if "probe" in refine:
        rows = probe.reshape(len(probe), -1).astype(complex)
        if len(probe) > 1 and np.isfinite(rows).all():
            rows = np.linalg.eigh(rows @ rows.conj().T).eigenvectors[:, ::-1].conj().T @ rows
        growth = float(np.linalg.norm(rows) / np.linalg.norm(start.probe))
        probe = (rows / growth).reshape(probe.shape).astype(probe.dtype)
        factor = factor * growth
    return estimate._replace(object=x * factor, probe=probe, flux=flux / flux.mean())


def levelled(x: Host, region: Host) -> Host:
    """The object, turned to a mean phase of 0."""
    return x * np.exp(-1j * np.angle(np.sum(x, where=region)))


def aligned(x: Host, truth: Host, region: Host, ramp: bool, shift: bool) -> Host:
    """The `c · exp(i k·r) · x(r − s)` that is nearest to the truth. `ramp` frees `k`, and `shift` frees `s`."""
    x = x.astype(complex)
    places = np.argwhere(region)
    centre = places.mean(axis=0)
    tilt = np.zeros(2)
    move = np.zeros(2)
    if ramp:
        tilt = _mean_tilt(truth, region) - _mean_tilt(x, region)
    if shift:
        move = _whole_shift(_tilted(x, tilt, centre), truth, region)
    for _ in range(ROUNDS if ramp or shift else 0):
        moved = _fitted(shifted(_tilted(x, tilt, centre), move), truth, region)
        values = moved[region]
        # The derivatives of those values by the tilt, by the move, and by the factor's real and imaginary parts.
        fixed = np.zeros((2, len(values)))
        by_tilt = 1j * values * (places - centre).T if ramp else fixed
        by_move = [-slope[region] for slope in np.gradient(moved)] if shift else fixed
        jacobian = np.stack([*by_tilt, *by_move, values, 1j * values], axis=1)
        gap = truth[region] - values
        change = np.linalg.lstsq((jacobian.conj().T @ jacobian).real, (jacobian.conj().T @ gap).real)[0]
        tilt = tilt + change[:2]
        move = move + np.clip(change[2:4], -1, 1) * 0.8  # finite differences understate the slopes
    return _fitted(shifted(_tilted(x, tilt, centre), move), truth, region)


def _mean_tilt(x: Host, region: Host) -> Host:
    """The mean slope of the phase, down and across, in radians a pixel."""
    inside = x * region
    return np.angle([np.vdot(inside[:-1], inside[1:]), np.vdot(inside[:, :-1], inside[:, 1:])])


def _tilted(x: Host, tilt: Host, centre: Host) -> Host:
    down, across = (np.exp(1j * k * (np.arange(n) - c)) for k, n, c in zip(tilt, x.shape, centre, strict=True))
    return x * np.outer(down, across)


def _whole_shift(x: Host, truth: Host, region: Host) -> Host:
    """The peak of the correlation of the two objects' features."""
    ours, true = (np.fft.fft2((plane - plane[region].mean()) * region) for plane in (x, truth))
    peak = np.unravel_index(np.argmax(np.abs(np.fft.ifft2(true * ours.conj()))), x.shape)
    return np.array([(at + n // 2) % n - n // 2 for at, n in zip(peak, x.shape, strict=True)], float)


def _fitted(x: Host, truth: Host, region: Host) -> Host:
    return x * (np.vdot(x[region], truth[region]) / (np.vdot(x[region], x[region]).real or 1))
