"""Small measured scans with a known object, made without the product's code, as `.npz` and CXI files."""

from dataclasses import dataclass

import h5py
import numpy as np

WAVELENGTH, DISTANCE, DETECTOR_PIXEL = 1.5e-10, 2.0, 75e-6
JOULES = 6.62607015e-34 * 299792458 / WAVELENGTH
DETECTOR, SOURCE = "entry_1/instrument_1/detector_1", "entry_1/instrument_1/source_1"
DATA, TRANSLATION = f"{DETECTOR}/data", "entry_1/sample_1/geometry_1/translation"
GEOMETRY = {"wavelength": WAVELENGTH, "distance": DISTANCE, "detector_pixel_size": DETECTOR_PIXEL}


@dataclass
class Measured:
    data: np.ndarray
    scan: np.ndarray
    probe: np.ndarray
    truth: np.ndarray

    @property
    def pixel(self):
        return WAVELENGTH * DISTANCE / (np.array(self.probe.shape) * DETECTOR_PIXEL)

    def npz(self, path, **changed):
        arrays = {"data": self.data, "scan": self.scan, "probe": self.probe} | changed
        np.savez(path, **{key: value for key, value in arrays.items() if value is not None})
        return str(path)

    def cxi(self, path, changed=None, units=None):
        """With the specification's own basis, whose rows run along −y and columns along −x."""
        rows, columns = (self.scan * self.pixel).T
        content = {
            DATA: self.data,
            TRANSLATION: np.stack([columns, rows, 0 * rows], axis=1),
            "entry_1/data_1/data": h5py.SoftLink(f"/{DATA}"),
            f"{DETECTOR}/distance": DISTANCE,
            f"{DETECTOR}/x_pixel_size": DETECTOR_PIXEL,
            f"{DETECTOR}/y_pixel_size": DETECTOR_PIXEL,
            f"{SOURCE}/energy": JOULES,
            f"{SOURCE}/probe": self.probe,
        } | (changed or {})
        with h5py.File(path, "w") as file:
            for key, value in content.items():
                if callable(value):
                    value(file, key)
                elif value is not None:
                    file[key] = value
            for key, unit in (units or {}).items():
                file[key].attrs["units"] = unit
        return str(path)


def measure(frame=(32, 32), seed=0, brightness=30.0, width=60.0, curvature=0.04, errors=0.0, sample=None):
    """48 frames of photon counts. `errors` is how far, in pixels, the probe may lie from where `scan` says."""
    rng, (h, w) = np.random.default_rng(seed), frame
    scan = np.array([(r, c) for r in range(0, 30, 5) for c in range(0, 40, 5)]) + rng.integers(0, 3, (48, 2))
    scan -= scan.min(axis=0)
    y, x = np.mgrid[: scan[:, 0].max() + h, : scan[:, 1].max() + w]
    smooth = (0.8 + 0.2 * np.sin(y / 3) * np.cos(x / 4)) * np.exp(0.8j * np.sin(x / 3 + y / 5) * np.cos(y * x / 400))
    truth = smooth if sample is None else sample(y, x)

    def probe_at(down, across):
        r2 = (np.arange(h)[:, None] - h // 2 - down) ** 2 + (np.arange(w) - w // 2 - across) ** 2
        return brightness * np.exp(-r2 / width + 1j * curvature * r2)

    shifts = rng.uniform(-errors, errors, (48, 2))
    waves = [probe_at(*shift) * truth[r : r + h, c : c + w] for (r, c), shift in zip(scan, shifts, strict=True)]
    power = np.abs(np.fft.fftshift(np.fft.fft2(waves, norm="ortho"), axes=(1, 2))) ** 2
    return Measured(rng.poisson(power).astype("u4"), scan.astype(float), probe_at(0, 0), truth)
