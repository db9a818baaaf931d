"""The file behind `phase.save` and `phase.restore`. It is replaced whole, so a kill leaves the save before."""

import hashlib
import json
import pickle
from pathlib import Path
from typing import Any, NamedTuple

from runner.study.curves import Curve
from runner.study.schema import Case
from runner.support.storage import plain, replacing
from runner.worker.building import find_target, settled_fields
from runner.worker.phase_timer import TimeSoFar
from runner.worker.seeding import Generators, GeneratorStates
from runner.worker.signatures import plain_defaults


class CheckpointError(Exception):
    """Its message is the reason of the case's failure."""


class Save(NamedTuple):
    state: object  # the workload's
    time: TimeSoFar
    curves: dict[str, Curve]
    generators: GeneratorStates


def identity_of(case: Case, workload: Any) -> str:
    """Equal only for cases that compute the same, down to the defaults that the workload's code gives its fields."""
    node = case["workload"]
    params = {key: value for key, value in case["params"].items() if key != "backend.threads"}  # they are the node's
    fields = [node, settled_fields(workload, node), plain_defaults(find_target(node))]
    facts = [params, case["seed"], case["inputs"], fields]
    return hashlib.sha256(json.dumps(plain(facts), sort_keys=True).encode()).hexdigest()


class Checkpoint:
    """The file holds the case's identity on a line, and then the pickled `Save`."""

    def __init__(self, path: Path, identity: str, generators: Generators) -> None:
        self._generators = generators
        self._path = path
        self._first_line = f"{identity}\n".encode()
        for draft in path.parent.glob(f".{path.name}.*"):  # of a worker that was killed while it saved
            draft.unlink(missing_ok=True)

    def write(self, state: object, time: TimeSoFar, curves: dict[str, Curve]) -> None:
        save = Save(state, time, curves, self._generators.states())
        kept = "The last good save is kept"
        try:
            with replacing(self._path) as file:
                file.write(self._first_line)
                pickle.dump(save, file, pickle.HIGHEST_PROTOCOL)
        except OSError as error:
            raise CheckpointError(
                f"phase.save could not write {self._path}: {error.strerror}. {kept}; make room, and resume the study"
            ) from error
        except (pickle.PicklingError, TypeError, AttributeError, ValueError, RuntimeError) as error:
            raise CheckpointError(
                f"phase.save cannot pickle this state: {error}. {kept}; save plain data, such as arrays"
            ) from error

    def _read(self) -> Save | None:
        """Nothing if there is no save, or if it is another case's."""
        try:
            with self._path.open("rb") as file:
                return pickle.load(file) if file.readline() == self._first_line else None
        except FileNotFoundError:
            return None
        except Exception as error:  # unpickling runs the user's own code
            raise CheckpointError(
                f"phase.restore cannot read {self._path}: {error}. Delete that file to start the case afresh"
            ) from error

    def restore(self) -> Save | None:
        """The last save, to which the generators have then gone back."""
        if save := self._read():
            self._generators.go_back_to(save.generators)
        return save
