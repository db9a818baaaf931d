"""The measure and the backend that a workload prefers, for the cases in which the user names none."""

from collections.abc import Sequence

from runner.config.checking import inspect
from runner.config.composer import Composer
from runner.config.drafts import PARTS, Draft
from runner.config.expansion import Expander, Preferences
from runner.config.import_paths import allow_import_paths
from runner.config.revision_drafts import with_sources
from runner.config.revisions import Repository
from runner.execution.devices import probe
from runner.study.messages import Inspection
from runner.support.errors import UserError, suggest


class DraftMaker:
    """Makes a study's drafts for any preferences, and inspects equal ones only once."""

    def __init__(self, composer: Composer, overrides: Sequence[str], multirun: bool, against: str | None) -> None:
        self.composer = composer
        self.repository = Repository(composer, against)
        self._overrides = overrides
        self._multirun = multirun
        allow_import_paths(composer, self.repository, overrides)
        self._found: dict[str, list[Inspection]] = {}

    def drafts(self, preferences: Preferences) -> list[Draft]:
        drafts = Expander(self.composer, preferences).expand(self._overrides, self._multirun)
        return with_sources(drafts, self.repository)

    def inspect(self, drafts: Sequence[Draft]) -> list[Inspection]:
        key = repr(
            [(*map(draft.node, PARTS), draft.python, draft.revision, draft.side, draft.fault) for draft in drafts]
        )
        if key not in self._found:
            self._found[key] = inspect(drafts)
        return self._found[key]


def _known(composer: Composer, workload: str, group: str, name: str) -> str:
    if name not in composer.options(group):
        raise UserError(
            f"The presentation of {workload} names the {group} '{name}', which does not exist. "
            + suggest(str(name), composer.options(group))
        )
    return name


def _runnable(drafts: Sequence[Draft], inspections: Sequence[Inspection]) -> int:
    """How many of these cases, which share a backend, can run here."""
    obstacles = {"unsupported", "unavailable", "error"}
    usable = [(draft, found) for draft, found in zip(drafts, inspections, strict=True) if obstacles.isdisjoint(found)]
    if not usable:
        return 0
    draft, found = usable[0]
    # A GPU library may be installed on a machine that has no GPU.
    if found["on_gpu"] and probe(found["arguments"]["backend"], draft.context)["status"] != "ok":
        return 0
    return len(usable)


def _backend(workload: str, order: Sequence[str], maker: DraftMaker) -> str:
    """The first backend that runs all of the workload's cases, or else the one that runs most.

    If none runs any, it is the first, whose skipped cases will then tell the user why.
    """
    counts = {}
    for name in order:
        try:
            drafts = maker.drafts({workload: {"backend": name}})
        except UserError:  # such as a key that this backend lacks
            continue
        drafts = [draft for draft in drafts if draft.choices["workload"] == workload and "backend" in draft.open_groups]
        counts[name] = _runnable(drafts, maker.inspect(drafts))
        if counts[name] == len(drafts):
            return name
    return max(counts, key=counts.__getitem__, default=order[0])


def preferences_of(maker: DraftMaker, drafts: Sequence[Draft]) -> Preferences:
    """Ask each workload what it prefers. `drafts` were made without preferences, since these come from building them.

    One choice holds for all the cases of a workload, so that they stay comparable.
    """
    composer = maker.composer
    preferences = Preferences()
    for draft, inspection in zip(drafts, maker.inspect(drafts), strict=True):
        workload = draft.choices["workload"]
        presentation = inspection.get("presentation", {})
        chosen = preferences.setdefault(workload, {})
        if "measure" in draft.open_groups and "measure" in presentation:
            chosen["measure"] = _known(composer, workload, "measure", presentation["measure"])
        if "backend" in draft.open_groups and presentation.get("backends") and "backend" not in chosen:
            order = [_known(composer, workload, "backend", name) for name in presentation["backends"]]
            chosen["backend"] = _backend(workload, order, maker)
    return {workload: chosen for workload, chosen in preferences.items() if chosen}
