"""Which of a Perceval circuit's parameters are weights and which are inputs, and in what order."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeAlias

from workloads.base import some_of

Prefixes: TypeAlias = str | Sequence[str] | None


class ParameterOrder(NamedTuple):
    weights: tuple[str, ...]
    inputs: tuple[str, ...]


def as_list(prefixes: Prefixes) -> list[str]:
    return [prefixes] if isinstance(prefixes, str) else list(prefixes or ())


def _check_prefixes(names: Sequence[str], prefixes: list[str], argument: str) -> None:
    for prefix in prefixes:
        if not isinstance(prefix, str):
            raise ValueError(f"{argument} lists the beginnings of parameters' names; got {prefix!r}")
        if not any(name.startswith(prefix) for name in names):
            has = f"Its free parameters are {some_of(names)}" if names else "All its parameters are fixed"
            raise ValueError(f"{argument} has {prefix!r}, but no free parameter of the circuit starts with that. {has}")


def _covered(names: Sequence[str], prefixes: list[str], reserved: Collection[str] = ()) -> tuple[str, ...]:
    """The names by prefix, and then in their own order. A reserved name belongs only to the entry that equals it."""
    covered = (
        name
        for prefix in prefixes
        for name in names
        if name == prefix or (name.startswith(prefix) and name not in reserved)
    )
    return tuple(dict.fromkeys(covered))


def _both_cover(names: Collection[str]) -> ValueError:
    return ValueError(f"both trainable_parameters and input_parameters cover {some_of(names)}. Use longer prefixes")


def order_parameters(names: Sequence[str], trainable: list[str], inputs: list[str]) -> ParameterOrder:
    """A parameter that a list names in full belongs to that entry. Any other belongs to its first prefix."""
    _check_prefixes(names, trainable, "trainable_parameters")
    _check_prefixes(names, inputs, "input_parameters")
    reserved = {*trainable, *inputs}
    order = ParameterOrder(_covered(names, trainable, reserved), _covered(names, inputs, reserved))
    weights = set(order.weights)
    shared = [name for name in order.inputs if name in weights]
    if shared:
        raise _both_cover(shared)
    for prefixes, chosen in zip((trainable, inputs), order, strict=True):
        for prefix in prefixes:
            if not any(name.startswith(prefix) for name in chosen):  # the other list has taken all that it covers
                raise _both_cover(_covered(names, [prefix]))
    return order


def order_by_prefix_alone(names: Sequence[str], trainable: list[str], inputs: list[str]) -> ParameterOrder | None:
    """The order in which release 4d263f4 saved weights: there, the entry `x1` took `x10` even if that was listed too.

    It is None for lists which that release refused.
    """
    order = ParameterOrder(_covered(names, trainable), _covered(names, inputs))
    return order if set(order.weights).isdisjoint(order.inputs) else None


def prefixes_of_the_rest(names: Sequence[str], input_prefixes: Sequence[str]) -> list[str]:
    """The shortest prefixes that cover each name which is no input."""
    taken = {prefix[:length] for prefix in input_prefixes for length in range(len(prefix) + 1)}

    def shortest(name: str) -> str:
        beginnings = (name[:length] for length in range(len(name)))
        return next((beginning for beginning in beginnings if beginning not in taken), name)

    return list(dict.fromkeys(shortest(name) for name in names if not name.startswith(tuple(input_prefixes))))
