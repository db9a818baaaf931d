"""Putting a circuit on a device, and leaving out whatever of the device cannot change a result."""

from dataclasses import replace
from typing import Any

from workloads.base import Conflict
from workloads.photonics.circuits.description import Circuit
from workloads.photonics.circuits.detection import count_columns, device_of, fewest_passing, visible_modes
from workloads.photonics.circuits.hardware import Device
from workloads.photonics.circuits.noise import read_noise, refuse_noise
from workloads.photonics.circuits.phases import count_shifters, every_phase
from workloads.photonics.circuits.postselection import modes_of

LOSS_NOTE = (
    "The generator reads only the outcomes with all its photons, so without g2, "
    "brightness and transmittance change nothing."
)


def _check_selection(circuit: Circuit, device: Device) -> None:
    visible = len(visible_modes(circuit))
    if not visible:
        raise ValueError("every mode has a herald, so no outcome is left to give. Remove one of the heralds")
    if circuit.space == "dual_rail" and visible % 2:
        raise Conflict(f"space=dual_rail needs an even number of modes without a herald; got {visible}")
    beyond = max(modes_of(device.postselection), default=0)
    if beyond >= circuit.modes:
        raise ValueError(f"the post-selection names mode {beyond}, but the circuit has {circuit.modes} modes")
    most = circuit.most_photons - sum(photons for _, photons in device.heralds)
    if device.least_photons > most >= 0:
        raise ValueError(
            f"min_detected_photons_filter is {device.least_photons}, but at most {most} photons can be counted, "
            "so no outcome would pass. Lower the filter"
        )


def _nothing_passes(circuit: Circuit, device: Device) -> Conflict:
    parts = {
        f"space={circuit.space}": circuit.space != "fock",
        "the heralds": device.heralds,
        "the post-selection": device.postselection,
        "the photon filter": device.least_photons,
    }
    selection = " and ".join(name for name, is_there in parts.items() if is_there)
    cure = "one photon for each pair of modes" if circuit.space == "dual_rail" else "other photons, or select less"
    return Conflict(f"no outcome of {circuit.photons} photons in {circuit.modes} modes passes {selection}. Use {cure}")


def equip(circuit: Circuit, device: Device) -> Circuit:
    """The circuit on that device. It raises `ValueError` if no outcome could pass."""
    circuit = replace(circuit, device=device)
    _check_selection(circuit, device)
    columns, detections = count_columns(circuit)
    if not columns:
        raise _nothing_passes(circuit, device)
    has_errors = device.varies("phase_error") or any(shifter.max_error for shifter in device.shifters)
    draws = count_shifters(circuit) if has_errors else 0
    return replace(circuit, device=replace(device, columns=columns, detections=detections, draws=draws))


def equip_own(circuit: Circuit, noise: Any, trainable: tuple[str, ...] = ()) -> Circuit:
    """One of our own circuits with this noise. Each of its phases is a phase shifter."""
    device = Device(read_noise(noise), trainable)
    if device.has_phase_noise:
        device = replace(device, shifters=every_phase(circuit.elements or ()))
    return circuit if device == Device() and circuit.space != "dual_rail" else equip(circuit, device)


def equip_head(circuit: Circuit, noise: Any, heads: int, trainable: tuple[str, ...] = ()) -> Circuit:
    """A generator's head with this noise, which reads only the outcomes with all its photons."""
    if circuit.window is not None:
        refuse_noise(noise, "kernel=cropped", "Use kernel=tuned")
        if trainable:
            raise Conflict("kernel=cropped simulates only an ideal device, so it has no trainable_noise. Leave it out")
        return circuit
    device = Device(read_noise(noise), trainable, least_photons=circuit.photons, heads=heads)
    if device.emits_pairs:
        device = replace(device, most_photons=circuit.photons)
    return equip(circuit, device)


def loss_notes(head: Circuit) -> list[str]:
    device = device_of(head)
    return [LOSS_NOTE] if device.loses_photons and not device.emits_pairs else []


def _without_idle_phase_noise(circuit: Circuit, device: Device) -> Device:
    if count_shifters(circuit):
        return device
    return replace(device, noise=replace(device.noise, phase_error=0.0, phase_imprecision=0.0))


def for_output(circuit: Circuit) -> Circuit:
    """The simplest circuit that has the same output. It has no device if an ideal one gives that."""
    if circuit.device is None:
        return circuit
    device = _without_idle_phase_noise(circuit, circuit.device)
    noise = device.noise
    if not device.emits_pairs and not device.trainable:
        if circuit.photons == 1:
            noise = replace(noise, indistinguishability=1.0)
        if fewest_passing(circuit) >= circuit.photons:  # loss then scales all that passes alike
            noise = replace(noise, brightness=1.0, transmittance=1.0)
    return replace(circuit, device=replace(device, noise=noise)).without_idle_device()


def for_success(circuit: Circuit) -> Circuit:
    """The circuit whose only column is the chance that an outcome passes the selection."""
    equipped = circuit if circuit.device else equip(circuit, Device())
    device = _without_idle_phase_noise(equipped, device_of(equipped))
    return replace(circuit, amplitudes=False, device=replace(device, gives_success=True, columns=1))


def refuse_source_noise(circuit: Circuit) -> None:
    """For an input state that is a superposition, on which Perceval defines no such noise."""
    fields = device_of(circuit).source_noise
    if fields:
        raise ValueError(
            f"source noise ({', '.join(fields)}) cannot be simulated with an input state that is a superposition. "
            "Leave that noise out, or give the photons in each mode as input_state"
        )


def refuse_mixed_amplitudes(circuit: Circuit) -> None:
    device = device_of(circuit)
    causes = device.source_noise + (["detectors that miscount"] if device.detectors else [])
    if causes:
        raise Conflict(
            f"with {' and '.join(causes)}, the state is mixed, and has no amplitudes. Use the output probabilities"
        )
