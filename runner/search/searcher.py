"""A search in progress. Its state is the study's plan and records, and nothing else."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from backends.machine import usable_cpus
from runner.analysis.trials import ranked
from runner.config.cases import duplicate_key, name_cases
from runner.config.composer import Composer
from runner.config.planning import Proposal
from runner.config.trials import TrialPlanner, pinning
from runner.search.scores import lacking_metric, scored
from runner.study import axes
from runner.study.folder import StudyFolder
from runner.study.inputs import refuse_changed_inputs
from runner.study.schema import Case, Launcher, Search, SearchTrial
from runner.support.errors import UserError, raise_if_interrupted, suggest
from runner.support.paths import OWN_PACKAGES, program, short
from runner.worker.building import TARGET

_USUAL_AT_ONCE = 4  # trials, with a launcher that does not say how many jobs it runs


def _share_the_budget(cases: Sequence[Case], earlier: Sequence[Case], trials: int) -> None:
    """`study_budget` is for the whole search, and not for each trial."""
    for case in cases:
        measure = case["measure"]
        share = max(measure["study_budget"] / (trials * len(cases)), measure["case_budget"])
        measure["study_budget"] = 0
        measure["case_budget"] = earlier[0]["measure"]["case_budget"] if earlier else share


def _add_trial(search: Search, planned: list[Case], planner: TrialPlanner, varied: Sequence[str]) -> bool:
    """Append a trial to the history, and its cases to `planned`. False if the space has no point left.

    A case that comes out equal to an earlier one, as with a key that its backend lacks, does not run again.
    """
    from runner.search.sampling import next_point  # Optuna takes a second to import

    values = next_point(search, planner.allows)
    if values is None:
        return False
    number = len(search["history"]) + 1
    known = {duplicate_key(case): case for case in planned}
    cases = planner.cases(values, number, varied)
    new = [case for case in cases if duplicate_key(case) not in known]
    _share_the_budget(new, planned, search["trials"])
    name_cases(new, varied, len(planned))
    planned += new
    ids = [known.get(duplicate_key(case), case)["id"] for case in cases]
    search["history"].append(SearchTrial(number=number, values=values, cases=ids, score=None))
    return True


def with_first_trial(proposal: Proposal) -> Proposal:
    """The proposal with the first trial's cases, in place of those that only served to check the space.

    That trial runs alone, so that a mistyped metric costs no more.
    """
    assert proposal.search and proposal.planner
    cases: list[Case] = []
    if not _add_trial(proposal.search, cases, proposal.planner, proposal.axes):
        raise UserError("The sweep's 'where' leaves the search no point to try. Change it, or the search's space.")
    return replace(proposal, cases=cases)


def _at_once(launcher: Launcher | None) -> int:
    if launcher is None:
        return 1
    if jobs := launcher.get("n_jobs"):  # joblib counts back from the number of CPUs
        return jobs if jobs > 0 else max(usable_cpus() + 1 + jobs, 1)
    return min(launcher.get("array_parallelism") or _USUAL_AT_ONCE, _USUAL_AT_ONCE)


class Searcher:
    """`planner` may be missing only if the search has all its trials."""

    def __init__(self, study: StudyFolder, planner: TrialPlanner | None, launcher: Launcher | None) -> None:
        self._study = study
        self._planner = planner
        self._cases = study.plan["cases"]
        self.search = study.plan["summary"]["search"]
        self._at_once = self.search["parallel"] or _at_once(launcher)

    def _trials_left(self) -> int:
        return self.search["trials"] - len(self.search["history"])

    def cases_to_come(self) -> int:
        """How many cases are not planned yet, if each trial has as many as the first."""
        return self._trials_left() * len(self.search["history"][0]["cases"]) if self._planner else 0

    def unfinished(self) -> list[int]:
        """The numbers of the trials that lack a record."""
        finished = self._study.records.keys()
        return [trial["number"] for trial in self.search["history"] if set(trial["cases"]) - finished]

    def score(self) -> None:
        """Bring the scores and the best trial up to date with the records."""
        self.search["history"] = scored(self.search, self._study.results())
        self.search["best"] = None
        if standings := ranked(self.search):
            trial = standings[0].trial
            params = self._study.records[trial["cases"][0]]["params"]
            overrides = pinning(self._study.plan["search_source"], trial["values"], params)
            self.search["best"] = {**trial, "overrides": overrides}
        self._study.save_plan()

    def refuse_unknown_metric(self) -> None:
        if names := lacking_metric(self.search, self._study.results()):
            resume = f"{program()} resume {shlex.quote(short(self._study.folder))} sweep.search.metric=NAME"
            raise UserError(
                f"The search's metric '{self.search['metric']}' is none of the workload's. "
                f"{suggest(self.search['metric'], names)} Mend the sweep file; `{resume}` goes on from this trial."
            )

    def plan_more(self) -> list[Case]:
        """Add the next trials to the plan, and return their cases. With none, the search has ended."""
        before = len(self._cases)
        while self._planner and self._trials_left() and len(self._cases) == before:
            refuse_changed_inputs(self._cases[:1])
            raise_if_interrupted()
            count = min(self._at_once, self._trials_left())
            varied = self._study.plan["summary"]["axes"]
            if not all(_add_trial(self.search, self._cases, self._planner, varied) for _ in range(count)):
                break
            if len(self._cases) == before:  # they have their records already
                self.score()
        new_cases = self._cases[before:]
        if new_cases:
            self.search["ended"] = None
        else:
            self.search["ended"] = "space" if self._trials_left() else "trials"
        return new_cases


def _what_it_runs(case: Case, stored: Case) -> str:
    """Without the fields that a built-in workload has gained since the stored case was planned."""
    workload = case["workload"]
    if str(workload.get(TARGET)).partition(".")[0] in OWN_PACKAGES:
        workload = {name: value for name, value in workload.items() if name in stored["workload"]}
    return axes.text([workload, *(case.get(key) for key in ("backend", "seed", "revision", "python"))])


def planner_to_go_on(study: StudyFolder) -> TrialPlanner:
    """The first trial is planned again. If it comes out otherwise, so would the trials that are still to run."""
    summary = study.plan["summary"]
    launch = study.plan["launch"]
    planner = TrialPlanner(Composer(launch["config_dirs"], launch["config_name"]), study.plan["search_source"])
    first = summary["search"]["history"][0]
    stored = [case for case in study.plan["cases"] if case["id"] in first["cases"]]
    again = planner.cases(first["values"], 1, summary["axes"])
    is_same = len(again) == len(stored) and all(
        _what_it_runs(new, old) == _what_it_runs(old, old) for new, old in zip(again, stored, strict=True)
    )
    if not is_same:
        raise UserError(
            "The config files or the revision have changed since the search began, so its further trials would not "
            f"be comparable. Put them back (the first values are in {short(study.folder)}/config.yaml), "
            "or start a new search."
        )
    return planner
