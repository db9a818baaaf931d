"""What passes between the runner and a worker, as JSON: the tasks, and the answer to each.

A worker answers one question, or measures a case: `start`, then one `sample` or many `turn`s, then `finish`.
"""

from typing import TYPE_CHECKING, Literal, NotRequired, TypeAlias, TypedDict

from runner.study.schema import AnswerSketch, Case, Loaded, Logged, Memory, Params, Picture, Process, Times

if TYPE_CHECKING:
    from backends.base import DeviceFacts
    from workloads import Presentation

# How numbers and booleans were typed, for a field that wants text: by the field's name, then by their value as text.
Spellings: TypeAlias = dict[str, dict[str, list[str]]]


class Failure(TypedDict):
    """The answer to any task that could not be done."""

    status: Literal["skipped", "incorrect", "failed", "timeout", "out_of_memory"]
    reason: str
    unproven: NotRequired[bool]  # its side could not run its own code
    lacking: NotRequired[bool]  # it missed a module or a file, which a build might bring


class Wanting(TypedDict):
    """Comes in place of an answer, from a forked worker that would rather have its parent import a library."""

    status: Literal["wanting"]
    library: str


class Candidate(TypedDict):
    workload: Params
    backend: Params
    spellings: Spellings
    is_import_path: bool  # whether the workload was named so, and not by a YAML file


class InspectTask(TypedDict):
    """Build each workload and backend, but run nothing."""

    do: Literal["inspect"]
    candidates: list[Candidate]


class Inspection(TypedDict, total=False):
    arguments: dict[str, Params]  # for the workload and the backend, in their fields' types
    fields: dict[str, Params]  # the same as the objects then settled them
    on_gpu: bool
    estimate_bytes: int | None
    admitted_bytes: int | None
    presentation: "Presentation"
    notes: list[str]
    error: str  # a fault in one field
    conflict: str  # a fault between fields
    unsupported: str  # the workload does not run on this backend
    unavailable: str  # the backend does not run here
    lacking: bool  # the error is a missing module or file, which a build might bring
    loaded: Loaded  # for all candidates together, with the first of them


class Inspections(TypedDict):
    status: Literal["ok"]
    found: list[Inspection]


class DescribeTask(TypedDict):
    """Read the signature of a function or a class."""

    do: Literal["describe"]
    target: str


class Description(TypedDict):
    status: Literal["ok"]
    defaults: Params  # of each field


class ProbeTask(TypedDict):
    """Open a backend."""

    do: Literal["probe"]
    backend: Params
    self_test: bool


class Probe(TypedDict):
    status: Literal["ok"]
    device: "DeviceFacts"
    device_id: str | None
    total_bytes: int | None  # of a GPU


class StartTask(TypedDict):
    """Prepare the case and warm it up."""

    do: Literal["start"]
    case: Case
    settles_after: int | None  # calls, as an earlier worker of the case found
    journal: str | None  # the file for the points that its first call logs
    checkpoint: str | None  # the file for what a single call saves


class Started(TypedDict):
    status: Literal["ok"]
    call_s: float
    resident_bytes: int  # the most so far
    settles_after: int
    libraries: list[str]  # what a parent may import for the case's later workers


class SampleTask(TypedDict):
    """Take one sample for a `turn`, and else all of them."""

    do: Literal["turn", "sample"]
    core: int | None  # on which to begin


class Sampled(TypedDict):
    status: Literal["ok"]
    satisfied: bool  # it has enough samples, but can take more
    spent: bool  # it may take no more
    core: int | None  # on which it ended


class FinishTask(TypedDict):
    do: Literal["finish"]
    folder: str
    examine: bool  # also check the answer, and make the other passes
    timings: dict[str, float] | None  # the whole case's medians by phase, once they are known


class Examination(TypedDict):
    verified: bool
    device: "DeviceFacts"
    threads: dict[str, int]
    python: str
    versions: dict[str, str]
    metrics: dict[str, float]
    curves: dict[str, list[float]]
    logged: dict[str, Logged]
    notes: list[str]
    warnings: list[str]  # some of the notes
    pictures: list[Picture]
    uses_timings: bool  # whether the metrics derive from times
    memory: NotRequired[Memory]
    answer: NotRequired[AnswerSketch]


class Measurement(TypedDict):
    status: Literal["ok"]
    process: Process
    times: Times
    notes: list[str]
    examination: Examination | None
    loaded: NotRequired[Loaded]


class ProfileTask(TypedDict):
    """Prepare the case, and make a few calls under the profiler."""

    do: Literal["profile"]
    case: Case
    call_s: float  # how long one takes
    has_phases: bool  # whether the trial names any


class FunctionCost(TypedDict):
    """In seconds a call of the trial."""

    seconds: float
    callees: dict[str, float]  # the part of it that goes to each function of a library


class FunctionCosts(TypedDict):
    status: Literal["ok"]
    functions: dict[str, FunctionCost]


Task: TypeAlias = InspectTask | DescribeTask | ProbeTask | StartTask | SampleTask | FinishTask | ProfileTask
Answer: TypeAlias = Inspections | Description | Probe | Started | Sampled | Measurement | FunctionCosts | Failure
