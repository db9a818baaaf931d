"""How numbers and booleans were typed, so that a field for text gets 1.10 and not 1.1, or `no` and not False."""

from contextlib import suppress

from runner.study.messages import Spellings

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def _read_as(text: str) -> bool | float | None:
    """The boolean or the number that YAML or Hydra may make of the text."""
    if text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        return int(text, 0)  # such as 0x1F
    with suppress(ValueError):
        return float(text)
    return None


def note_spelling(spellings: Spellings, key: str, text: str) -> None:
    """Remember the text under the key's last part, and under the value that it is read as."""
    value = _read_as(text)
    if value is None:
        return
    name = key.strip().rpartition(".")[2]
    by_value = spellings.setdefault(name, {})
    known = by_value.setdefault(str(value), [])
    if text not in known:
        known.append(text)


def merged(*tables: Spellings) -> Spellings:
    """For a value that several tables have, the last one counts."""
    result: Spellings = {}
    for table in tables:
        for name, by_value in table.items():
            result[name] = result.get(name, {}) | by_value
    return result
