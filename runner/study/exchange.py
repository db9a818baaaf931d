"""What `runner.run` hears back from the process that ran its study."""

from typing import TypedDict


class Reply(TypedDict):
    folder: str | None  # of the study, if the words started one
    error: str | None  # the message of a `UserError`
