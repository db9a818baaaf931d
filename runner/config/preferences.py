"""The measure and the backend that a workload prefers, for the cases in which the user names none."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from runner.config.checking import inspect
from runner.config.composer import Composer
from runner.config.expansion import Draft, Preferences
from runner.execution.devices import probe
from runner.execution.parents import Setting
from runner.study.messages import Inspection
from runner.support.errors import UserError, suggest

# Makes a study's drafts, given the options that each workload prefers.
Drafter: TypeAlias = Callable[[Preferences], list[Draft]]


def _known(composer: Composer, workload: str, group: str, name: str) -> str:
    if name not in composer.options(group):
        raise UserError(
            f"The presentation of {workload} names the {group} '{name}', which does not exist. "
            + suggest(str(name), composer.options(group))
        )
    return name


def _runnable(drafts: Sequence[Draft]) -> int:
    """How many of these cases, which share a backend, can run here."""
    pairs = zip(drafts, inspect(drafts), strict=True)
    usable = [pair for pair in pairs if not {"unsupported", "unavailable", "error"} & pair[1].keys()]
    if usable and usable[0][1]["on_gpu"]:  # its library may be installed where there is no device
        draft, found = usable[0]
        setting = Setting(draft.variables, draft.python, draft.revision)
        if probe(found["arguments"]["backend"], setting)["status"] != "ok":
            return 0
    return len(usable)


def _backend(workload: str, order: Sequence[str], drafter: Drafter) -> str:
    """The first that runs all of the workload's cases, or else the most. If none runs any, the first says why."""
    counts = {}
    for name in order:
        try:
            drafts = drafter({workload: {"backend": name}})
        except UserError:  # such as a key that this backend lacks
            continue
        drafts = [draft for draft in drafts if draft.choices["workload"] == workload and "backend" in draft.open_groups]
        counts[name] = _runnable(drafts)
        if counts[name] == len(drafts):
            return name
    return max(counts, key=counts.__getitem__, default=order[0])


def preferences_of(
    composer: Composer, drafts: Sequence[Draft], found: Sequence[Inspection], drafter: Drafter
) -> Preferences:
    """One choice holds for all the cases of a workload, so that they stay comparable."""
    preferences: Preferences = {}
    for draft, inspection in zip(drafts, found, strict=True):
        workload, presentation = draft.choices["workload"], inspection.get("presentation", {})
        chosen = preferences.setdefault(workload, {})
        if "measure" in draft.open_groups and "measure" in presentation:
            chosen["measure"] = _known(composer, workload, "measure", presentation["measure"])
        if "backend" in draft.open_groups and presentation.get("backends") and "backend" not in chosen:
            order = [_known(composer, workload, "backend", name) for name in presentation["backends"]]
            chosen["backend"] = _backend(workload, order, drafter)
    return {workload: chosen for workload, chosen in preferences.items() if chosen}
