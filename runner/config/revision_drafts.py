"""Giving each draft the revision, the side and the interpreter that its config names.

A draft is a case whose values have not been checked yet (drafts.py).
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from runner.config.drafts import PARTS, Draft, foreign_code
from runner.config.expansion import Expander
from runner.config.overrides import check_count
from runner.config.revisions import Build, Repository, build_choice, find_interpreter, is_range
from runner.revisions.benchmarks import borrowed_for
from runner.revisions.checkouts import checkout_of
from runner.study.schema import Revision
from runner.support.counting import with_progress
from runner.support.errors import UserError


def _text(draft: Draft, key: str) -> str | None:
    """The key's value as it was typed. A commit's hash in a sweep file may have been read as a number."""
    value = draft.config.get(key)
    if value is None or isinstance(value, str):
        return value
    spellings = draft.spellings.get(key, {}).get(str(value), [])
    if len(spellings) != 1:
        raise UserError(f"{key} must be text or null; got {value}. Put it in quotes.")
    return spellings[0]


def _build_of(draft: Draft) -> Build:
    return build_choice(draft.config.get("build"))


def _files_to_borrow(draft: Draft, revision: Revision, repository: Repository) -> list[str]:
    """The working tree's files that the revision lacks, and needs to run this draft."""
    tree = repository.tree
    roots = repository.layout(draft.context).roots
    checkout = partial(checkout_of, tree, revision["commit"])
    files = [name for part in PARTS for name in repository.borrowed_config(revision, part, draft.choices[part])]
    for target in foreign_code(*map(draft.node, PARTS)):
        files += borrowed_for(target, tree, revision["commit"], roots, checkout)
    return files


def _redrafted(draft: Draft, revision: Revision, repository: Repository) -> Draft:
    """The draft with the revision's own config. If that fails, the draft carries the reason as its fault."""
    try:
        draft = Expander(repository.composer_at(revision)).redraft(draft)
        return replace(draft, borrowed_files=_files_to_borrow(draft, revision, repository))
    except UserError as error:
        return replace(draft, fault=str(error))


def _at_revisions(draft: Draft, text: str, repository: Repository) -> Iterator[Draft]:
    """A draft for each revision. A dry run reads only a range's two ends, and takes the rest to be like the last."""
    revisions = repository.revisions(text)
    names = list(revisions)
    ends = list(dict.fromkeys([names[0], names[-1]]))

    def at(name: str) -> Draft:
        config = draft.config | {"revision": name}
        return replace(draft, config=config, revision=revisions[name], in_history=is_range(text))

    to_read = ends if draft.config.get("dry_run") is True else names
    drafts = {
        name: _redrafted(at(name), revisions[name], repository) for name in with_progress(to_read, "Reading revisions")
    }
    if _build_of(draft) == "auto":  # should only a commit between the ends need a build, the proof will say so
        for name in ends:
            repository.build_all_if_needed_by(draft.context, revisions[name])
    for name in names:
        yield drafts.get(name) or replace(at(name), inspected_as=drafts[names[-1]])


def _give_sides(drafts: Sequence[Draft], repository: Repository) -> None:
    """Set each draft's side.

    All cases of a revision borrow the same files from the working tree. The working tree's own side lists the files
    that any revision borrows.
    """
    borrowed: dict[str | None, set[str]] = {}
    for draft in drafts:
        for commit in (draft.commit, None):
            borrowed.setdefault(commit, set()).update(draft.borrowed_files)
    configs = repository.configs_read()
    sides = {}
    for draft in drafts:
        key = repr([draft.commit, draft.python, draft.variables.get("PYTHONPATH"), _build_of(draft)])
        if key not in sides:
            sides[key] = repository.side(draft.context, _build_of(draft), list(borrowed[draft.commit]), configs)
        draft.side = sides[key]


def with_sources(drafts: Sequence[Draft], repository: Repository) -> list[Draft]:
    """A range makes a draft for each commit. A gate makes two: one at its revision, one in the working tree."""
    sourced: list[Draft] = []
    for draft in drafts:
        python = _text(draft, "python")
        revision = _text(draft, "revision")
        if "build" in draft.given:
            _build_of(draft)  # refuses a bad value, even where no revision uses it
        if repository.gate_revision and revision:
            raise UserError("gate sets the key revision itself. Take it out of the config.")
        if python:
            draft = replace(draft, config=draft.config | {"python": python}, python=find_interpreter(python))
        in_working_tree = replace(draft, config=draft.config | {"revision": None})
        if repository.gate_revision:
            sourced += [*_at_revisions(draft, repository.gate_revision, repository), in_working_tree]
        elif revision:
            sourced += _at_revisions(draft, revision, repository)
        else:
            sourced.append(in_working_tree)
        check_count(len(sourced))
    if any(draft.revision for draft in sourced):
        _give_sides(sourced, repository)
    return sourced
