"""Giving each draft the revision and the interpreter that its config names."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from runner.config.expansion import Draft, Expander
from runner.config.overrides import check_count
from runner.config.revisions import Repository, find_interpreter, is_range
from runner.support.errors import UserError


def _text(draft: Draft, key: str) -> str | None:
    """As it was typed, since a sweep file's hash may have been read as a number."""
    value = draft.config.get(key)
    if value is None or isinstance(value, str):
        return value
    spellings = draft.spellings.get(key, {}).get(str(value), [])
    if len(spellings) != 1:
        raise UserError(f"{key} must be text or null; got {value}. Put it in quotes.")
    return spellings[0]


def _at_revisions(draft: Draft, text: str, repository: Repository) -> Iterator[Draft]:
    for name, revision in repository.revisions(text).items():
        moved = replace(draft, config=draft.config | {"revision": name}, revision=revision, in_history=is_range(text))
        try:
            yield Expander(repository.composer_at(revision)).redraft(moved)
        except UserError as error:
            yield replace(moved, fault=str(error))


def with_sources(drafts: Sequence[Draft], repository: Repository, against: str | None) -> list[Draft]:
    """A range makes a draft for each commit. `against` makes two: one at that revision, one in the working tree."""
    sourced: list[Draft] = []
    for draft in drafts:
        python, revision = _text(draft, "python"), _text(draft, "revision")
        if against and revision:
            raise UserError("gate sets the key revision itself. Take it out of the config.")
        if python:
            draft = replace(draft, config=draft.config | {"python": python}, python=find_interpreter(python))
        if text := against or revision:
            sourced += _at_revisions(draft, text, repository)
        if not revision:
            sourced.append(replace(draft, config=draft.config | {"revision": None}))
        check_count(len(sourced))
    return sourced
