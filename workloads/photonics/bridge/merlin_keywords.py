"""A call that uses one of MerLin's keywords gets a message that names ours."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_FROM_PERCEVAL = "call QuantumLayer.from_perceval(circuit, input_state, trainable_parameters, input_parameters)"

FOR_ANY_LAYER = {
    "builder": "pass builder.to_pcvl_circuit() to QuantumLayer.from_perceval",
    "experiment": "pass it to QuantumLayer.from_perceval, in the circuit's place",
    "computation_space": 'use space="fock", "unbunched" or "dual_rail"',
    "no_bunching": 'use space="fock", "unbunched" or "dual_rail"',
    "measurement_strategy": 'use output="probabilities", "amplitudes", "clicks" or "occupations", and space=',
    "return_object": "leave it out: the result is a tensor, and output_keys names its columns",
    "amplitude_encoding": "leave it out, and call layer(state=amplitudes)",
    "n_phase_error_samples": "leave it out: each row draws its own errors, so repeat the rows and take their mean",
}
FOR_THE_MESH = FOR_ANY_LAYER | {
    "n_photons": "use photons=",
    "circuit": _FROM_PERCEVAL,
    "input_state": _FROM_PERCEVAL,
    "trainable_parameters": _FROM_PERCEVAL,
    "input_parameters": _FROM_PERCEVAL,
}
FOR_FROM_PERCEVAL = FOR_ANY_LAYER | {
    "n_photons": "give input_state, such as [1, 0, 1]",
    "input_size": "leave it out: it follows from input_parameters",
}
FOR_THE_GENERATOR = {
    "layers": "give modes, photons and heads: the generator builds its own circuits",
    "output_adapter": "use image_shape=",
    "latent": "use latent_dim=, and draw the latent vectors yourself",
    "count": "use heads=",
    "n_photons": "use photons=",
}


def explains(cures: Mapping[str, str]) -> Callable[[Function], Function]:
    """Decorates a function. It must look first, since Python would complain of missing arguments before the keyword."""

    def decorate(function: Function) -> Function:
        @wraps(function)
        def checked(*arguments: Any, **options: Any) -> Any:
            for keyword in options:
                if keyword in cures:
                    raise TypeError(f"{keyword}= is MerLin's keyword. Here, {cures[keyword]}. See docs/merlin.md")
            return function(*arguments, **options)

        return cast(Function, checked)

    return decorate
