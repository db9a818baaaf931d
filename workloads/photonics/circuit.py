"""Names that released programs and pickles import from here. They are defined in `circuits`."""

from workloads.photonics.circuits.description import Circuit, Element, Space, count_outcomes
from workloads.photonics.circuits.description import CircuitReading as Reading
from workloads.photonics.circuits.states import alternate_sources, spread_sources

__all__ = ["Circuit", "Element", "Reading", "Space", "alternate_sources", "count_outcomes", "spread_sources"]
