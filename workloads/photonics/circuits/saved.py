"""A circuit's file: any of the forms that Perceval saves, or a unitary as plain text."""

import json
import re
from pathlib import Path
from typing import Any

from workloads.photonics.circuits.devices import PercevalDevice, find_device, perceval
from workloads.photonics.circuits.matrix_text import nearest_unitary, read_matrix

_HOW_TO_SAVE = "Save it with perceval.serialization.serialize_to_file(circuit, name)"
_PERCEVAL_MARKS = (":PCVL:", "pcvlar")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x19]")  # the bytes of `serialize_binary` always hold one


def _deserialize(content: bytes, text: str) -> Any:
    """Reads the JSON of `serialize_to_file` or an archive, the bare text of either, or `serialize_binary`'s bytes."""
    if text.startswith(('"', "[", "{")):
        return perceval.serialization.deserialize(json.loads(text))
    if text.startswith(_PERCEVAL_MARKS):
        return perceval.serialization.deserialize(text)
    return perceval.serialization.deserialize_circuit(content)


def _may_be_percevals(text: str) -> bool:
    has_mark = any(mark in text for mark in _PERCEVAL_MARKS)
    return has_mark or text.startswith("{") or bool(_CONTROL_CHARACTER.search(text))


def _read_unitary(name: str, text: str) -> PercevalDevice:
    try:
        matrix = read_matrix(text)
    except ValueError as error:
        raise ValueError(f"Perceval did not write it, and it cannot be read as a matrix: {error}") from None
    if perceval.Matrix(matrix).is_unitary():
        return PercevalDevice(perceval.Unitary(perceval.Matrix(matrix)))
    unitary = nearest_unitary(matrix)
    note = (
        f"The matrix in {name} is rounded, so the nearest unitary one was used. "
        f"No entry moved by more than {abs(unitary - matrix).max():.2g}."
    )
    return PercevalDevice(perceval.Unitary(perceval.Matrix(unitary)), notes=(note,))


def read_saved(path: Path) -> PercevalDevice:
    content = path.read_bytes()
    if content.startswith(b"\x80"):
        raise ValueError(f"it is a pickle, which is not read since it can run any code. {_HOW_TO_SAVE}")
    text = content.decode(json.detect_encoding(content), errors="replace").strip()
    if not text:
        raise ValueError(f"it is empty. {_HOW_TO_SAVE}")
    if not _may_be_percevals(text):
        return _read_unitary(path.name, text)
    try:
        found = _deserialize(content, text)
    except Exception as error:  # JSON, zlib, protobuf and Perceval each have kinds of their own
        cause = f"{type(error).__name__}: {str(error)[:100]}"
        raise ValueError(f"it is damaged, or Perceval did not write it ({cause}). {_HOW_TO_SAVE}") from None
    return find_device(found)
