"""The units in which files give lengths and photon energies, each with its size in SI units."""

from collections.abc import Mapping

PLANCK_TIMES_LIGHT = 6.62607015e-34 * 299_792_458  # joule metres
ELECTRON_VOLT = 1.602176634e-19  # joules
LEAST_ELECTRON_VOLTS = 200  # a bare number below this could as well be in keV

LENGTHS = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "nm": 1e-9, "angstrom": 1e-10, "pm": 1e-12}
ENERGIES = {"J": 1.0, "eV": ELECTRON_VOLT, "keV": 1e3 * ELECTRON_VOLT}
LENGTH_NAMES = {"m": "metres", "mm": "millimetres", "um": "micrometres", "nm": "nanometres"}

_SPELLINGS = {name.removesuffix("s"): unit for unit, name in LENGTH_NAMES.items()}
_SPELLINGS |= {"micron": "um", "µm": "um", "μm": "um", "a": "angstrom", "å": "angstrom", "joule": "j"}


def factor_of(unit: str, known: Mapping[str, float]) -> float | None:
    """The size of a unit, given by its symbol or name, in any case and in the singular or the plural."""
    word = unit.lower().removesuffix("s").replace("meter", "metre")
    sizes = {symbol.lower(): size for symbol, size in known.items()}
    return sizes.get(_SPELLINGS.get(word, word))


def wavelength_of(energy: float, notes: list[str]) -> float:
    """`λ = h c / E`, for an energy in joules. No photon has 200 joules, so such a number is in electronvolts."""
    if energy >= LEAST_ELECTRON_VOLTS:
        notes.append(f"Took the energy of {energy:g} as electronvolts.")
        energy *= ELECTRON_VOLT
    if not 1e-21 < energy < 1e-12:
        raise ValueError(
            f"its energy of {energy:g} is no photon's in joules, and its units could be eV or keV. Store it in joules"
        )
    return PLANCK_TIMES_LIGHT / energy
