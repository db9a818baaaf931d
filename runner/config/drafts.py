"""Jobs and drafts, which are the steps between the command line and a study's checked cases."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from hydra.core.override_parser.types import Override

from runner.config.sweeps import Sweep
from runner.execution.parents import WorkerContext
from runner.study.messages import Spellings
from runner.study.schema import Params, Revision, Side
from runner.support.errors import UserError
from runner.support.paths import OWN_PACKAGES
from runner.worker.building import TARGET

# The two parts of a case's config from which a worker builds objects.
PARTS: tuple[Literal["workload", "backend"], ...] = ("workload", "backend")


class Job(NamedTuple):
    """One combination of the command line's values. Without --multirun there is only one."""

    number: int
    structure: tuple[str, ...]  # the overrides that Hydra composes with: choices of groups, and Hydra's own keys
    values: list[Override]  # the other overrides, which are applied to each case afterwards
    pinned: Params  # the value of every override, by key


@dataclass
class Draft:
    """A case whose values have not been checked yet."""

    job: Job
    sweep: Sweep
    point: Params  # the values of the sweep's axes
    config: Params
    choices: dict[str, str]  # the chosen option of each config group
    open_groups: list[str]  # the groups whose option the user has left to the workload
    from_sweep: Params  # the values that the sweep set
    typed: list[Override]  # the command line's overrides that apply to this case
    variables: dict[str, str]  # the environment variables of its workers
    spellings: Spellings
    revision: Revision | None = None
    python: str | None = None
    in_history: bool = False  # whether it comes from a range of revisions
    fault: str | None = None  # why its revision cannot run it
    borrowed_files: list[str] = field(default_factory=list)  # the files that its revision borrows from the working tree
    side: Side | None = None
    inspected_as: "Draft | None" = None  # in a dry run, the draft that is inspected in its place

    @property
    def commit(self) -> str | None:
        return self.revision["commit"] if self.revision else None

    @property
    def context(self) -> WorkerContext:
        return WorkerContext(self.variables, self.python, self.revision, side=self.side)

    @property
    def is_import_path(self) -> bool:
        """Whether the workload was named by its import path, as in `workload=lab.fit`."""
        return self.choices["workload"] == self.node("workload").get(TARGET)

    def node(self, part: str) -> Params:
        """The config of the workload or the backend."""
        node = self.config.get(part)
        if not isinstance(node, dict):
            raise UserError(f"The config has no {part}. Choose one with {part}=NAME; `list` shows them.")
        return node

    @property
    def given(self) -> Params:
        """The values that the sweep or the command line set, by key."""
        return self.from_sweep | {override.key_or_group: override.value() for override in self.typed}


def foreign_code(workload: Params, backend: Params) -> list[str]:
    """The import paths of the user's own code in these configs: their targets, and the workload's `source`."""
    targets = [str(node.get(TARGET)) for node in (workload, backend)]
    foreign = [target for target in targets if target.split(".")[0] not in OWN_PACKAGES]
    source = workload.get("source")
    return [*foreign, source] if isinstance(source, str) else foreign
