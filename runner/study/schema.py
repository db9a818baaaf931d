"""The shape of all that a study stores: the plan, its cases, their records and the results.

docs/results.md describes the files for users. A change here needs a new `SCHEMA_VERSION`, a step in
migrations.py and a sample in tests/data. Workers import this module, so it needs no library.
"""

from typing import TYPE_CHECKING, Literal, NotRequired, TypeAlias, TypedDict

from runner.study.settings import Measure, Options, Tracking

if TYPE_CHECKING:
    from workloads import Presentation
    from workloads.protocol import Direction

SCHEMA_VERSION = 3

# A user's values, whose names and types only their workload knows: a config, or a case's parameters by dotted key.
Params: TypeAlias = dict[str, object]
Status: TypeAlias = Literal["ok", "skipped", "incorrect", "failed", "timeout", "out_of_memory"]
GOOD: tuple[Status, ...] = ("ok", "skipped")


class Revision(TypedDict):
    repository: str  # the top folder of its working tree
    commit: str
    subject: str


class Side(TypedDict):
    """How a case's code is put together in a study of revisions, also if it is the working tree's."""

    repository: str
    # "own": its files as they are. "built": by pip. "shared": its files, with the working tree's compiled ones.
    compiled: Literal["own", "built", "shared"]
    benchmark: list[str]  # the workload's files that the revision, or any revision, takes from the working tree
    configs: list[str]  # the repository's config files that the study has read


class Loaded(TypedDict):
    """The repository's files that a case's workers loaded, each with a name for its content."""

    files: dict[str, str]  # by their path from the top of the repository
    built: dict[str, str]  # by their path within what pip has built
    shared: list[str]  # the working tree's compiled files, under build=false
    copied: list[str]  # those of `files` that a revision has from the working tree


class Sketch(TypedDict):
    """Stands for an output. Two agree if their shapes and digests are equal, and their sums are within the margins."""

    shape: list[int]
    digest: str  # of whole numbers, or of the places of the values that are not finite
    sums: list[float]
    margins: list[float]


class AnswerSketch(TypedDict):
    """What a case computed, to be held against another revision's."""

    outputs: dict[str, Sketch]
    metrics: dict[str, float]


class Identity(TypedDict):
    """What a case and its record share."""

    id: str
    name: str
    params: Params
    overrides: list[str]  # how to run it again
    inputs: dict[str, str]  # the digest of each file that a parameter names
    presentation: "Presentation"
    measure: Measure
    notes: list[str]
    revision: NotRequired[Revision]  # where the code is not the working tree's
    is_function: NotRequired[bool]  # a function has no check, and is ranked all the same


class Case(Identity):
    job: int  # the job of the multirun that it belongs to
    workload: Params  # the class and its arguments, as worker/building.py takes them
    backend: Params
    checked: bool  # whether those arguments have been converted to their fields' types
    seed: int
    profile: bool
    save_outputs: bool
    python: str | None  # the workers' interpreter, if it is not the runner's
    variables: dict[str, str]  # for the workers' environment
    threads: int | None  # nothing: all that the node has
    on_gpu: bool
    conflict: str | None  # why its values clash
    skip: str | None  # why it will not run
    estimate_bytes: int | None  # the predicted peak_bytes, on the backend's device
    admitted_bytes: int | None  # all that a worker needs on the host, the check included
    side: NotRequired[Side]


class Node(TypedDict):
    hostname: str
    cpu: str
    usable_cores: int
    load: float


class CaseEnvironment(Node, total=False):
    """It also has all that the opened backend's `describe` said."""

    gpu: str
    threads: dict[str, int]  # as each library reports them
    python: str
    versions: dict[str, str]  # of the numerical libraries that the worker loaded


class Environment(Node):
    memory_bytes: int
    gpu: str | None
    platform: str
    python: str
    versions: dict[str, str]
    git_commit: str | None
    lumibench_commit: str | None


class Span(TypedDict):
    """The numbers that a search may try for a key. They are whole if `low` is."""

    low: float
    high: float
    log: bool
    step: float | None


class SearchTrial(TypedDict):
    number: int  # from 1
    values: Params  # a point of the space
    cases: list[str]  # their ids
    score: float | None  # the mean over those cases, if each is `ok` and has a finite value


class BestTrial(SearchTrial):
    overrides: list[str]  # how to run it again


class Search(TypedDict):
    metric: str
    direction: "Direction"
    trials: int  # the most to run
    seed: int  # of the sampler
    parallel: int | None  # trials at once; nothing: as suits the launcher
    space: dict[str, Span | list[object]]
    history: list[SearchTrial]
    best: BestTrial | None
    ended: Literal["trials", "space"] | None  # what ran out


class SearchSource(TypedDict):
    """What it takes to plan a search's further trials."""

    overrides: list[str]
    multirun: bool
    preferences: dict[str, dict[str, str]]  # by workload, the options that it chose for config groups


class Summary(TypedDict):
    schema_version: int
    id: str
    name: str
    title: str
    command: str
    config_dirs: list[str]
    started: str
    axes: list[str]
    x_axis: str | None
    plot_axis: NotRequired[str]  # a numeric key that the plots take in place of an `x_axis` of categories
    environment: Environment
    mlflow_run_id: str | None
    search: NotRequired[Search]
    not_loaded: NotRequired[list[str]]  # the files that differ between its revisions, and that no worker loaded


class LaunchRecipe(TypedDict):
    """What it takes to compose the launcher's config again."""

    launcher: str
    config_dirs: list[str]
    config_name: str
    overrides: list[str]


class Launcher(TypedDict, total=False):
    """Hydra's `hydra.launcher` node. These are the keys that lumibench reads itself."""

    _target_: str
    timeout_min: int
    signal_delay_s: int
    max_num_timeout: int
    array_parallelism: int
    n_jobs: int
    additional_parameters: Params


class Gate(TypedDict):
    """How `gate` was asked for its verdict."""

    revision: str  # as it was typed
    threshold: float
    format: Literal["table", "markdown", "json"]
    strict: bool


class Plan(TypedDict):
    """plan.json"""

    schema_version: int
    summary: Summary
    folder: str
    working_directory: str
    options: Options
    tracking: Tracking
    launch: LaunchRecipe
    cases: list[Case]
    search_source: NotRequired[SearchSource]
    gate: NotRequired[Gate]


class Timing(TypedDict):
    median_s: float
    interval_s: list[float] | None
    samples_s: list[float]
    by_process_s: list[list[float]]


class Process(TypedDict):
    """What one worker measured besides its samples."""

    setup_s: float
    first_call_s: float
    one_off: dict[str, float]  # seconds of compiling and planning
    warmups: int
    calls_per_sample: int
    drift: bool
    pace_s: float  # a fixed loop's time
    own_cores: float  # how many the worker kept busy
    other_cores: float  # and other programs
    set: NotRequired[str]  # names the processes that ran together
    in_turns: NotRequired[bool]  # whether it took turns with them, so that sample k of each is from round k
    passive: NotRequired[bool]  # whether its idle OpenMP threads were told to sleep


class Times(TypedDict):
    """One worker's samples, in seconds a call."""

    total: list[float]
    phases: dict[str, list[float]]


class Guest(TypedDict):
    """A finished case that took turns with this one as well, to tie it to the rest of the study."""

    attempt: str  # of its record
    by_set: dict[str, Times]


class Relative(TypedDict):
    to: str  # the baseline's id
    ratio: float
    interval: list[float] | None
    paired: bool  # whether the two took turns


class PhaseMemory(TypedDict):
    peak_bytes: int
    peak_delta_bytes: int


class Memory(TypedDict):
    """A GPU's meter adds `allocated_bytes`, `reserved_bytes` and `nvml_bytes`."""

    setup_bytes: int | None
    peak_bytes: int | None
    peak_delta_bytes: int | None
    estimate_bytes: NotRequired[int | None]
    admitted_bytes: NotRequired[int | None]
    worker_peak_bytes: NotRequired[int]  # on the host, with the libraries and the check
    phases: NotRequired[dict[str, PhaseMemory]]


class Line(TypedDict):
    name: str
    kind: Literal["line"]
    values: list[float]
    caption: NotRequired[str]
    x_label: NotRequired[str]


class Image(TypedDict):
    name: str
    kind: Literal["image", "amplitude", "phase"]
    shape: list[int]
    stride: int  # every so many pixels were kept
    range: list[float]
    data: str  # a byte for each value, compressed, in base 64
    pixel_size: NotRequired[list[float]]  # the height and width of a pixel before the stride, in metres


class Moves(TypedDict):
    """Points before and after, as rows and columns in pixels."""

    name: str
    kind: Literal["arrows"]
    before: list[list[float]]
    after: list[list[float]]
    pixel_size: NotRequired[list[float]]


class StoredDrawing(TypedDict):
    name: str
    kind: Literal["drawing"]
    svg: str


Picture: TypeAlias = Line | Image | Moves | StoredDrawing


class Logged(TypedDict):
    """Where each value of a curve lies, if it came from `phase.log`."""

    steps: list[int]
    seconds: list[float]  # of the call's time


class Mean(TypedDict):
    """Of one metric, over the replicates that have a finite value of it."""

    mean: float
    interval: list[float] | None
    count: int


class Replicates(TypedDict):
    """Cases that differ only in their seed."""

    name: str
    cases: list[str]  # their ids
    time_s: Mean
    metrics: dict[str, Mean]


class Record(Identity):
    """records/ID.json. The keys that are not required, and the times, come with the status `ok`."""

    status: Status
    reason: str | None
    verified: bool
    setup_s: float | None
    first_call_s: float | None
    total: Timing | None
    phases: dict[str, Timing]
    memory: Memory
    metrics: dict[str, float]  # null in a file where it was not finite
    processes: NotRequired[list[Process]]
    guest: NotRequired[Guest]
    relative: NotRequired[Relative]  # in results only
    curves: NotRequired[dict[str, list[float]]]  # a case that went wrong has those that it had logged
    logged: NotRequired[dict[str, Logged]]
    warnings: NotRequired[list[str]]  # those of the notes that the workload called so
    pictures: NotRequired[list[Picture]]
    loaded: NotRequired[Loaded]  # in a study of revisions, as are the next two
    answer: NotRequired[AnswerSketch]
    unproven: NotRequired[bool]  # it failed because it could not be shown to run its own code
    node: str | None
    environment: CaseEnvironment
    contended: bool
    attempt: str
    started: float
    finished: float
    outputs: str | None
    profile: str | None
    log: str | None
    log_tail: NotRequired[str]  # of a case that went wrong
    mlflow_run_id: str | None


class Results(Summary):
    """results.json"""

    planned: int
    complete: bool
    cases: list[Record]
    replicates: NotRequired[list[Replicates]]  # in the file only, where some case has any


def total_of(record: Record) -> Timing:
    """The timing of a case that is `ok`."""
    if record["total"] is None:
        raise ValueError(f"{record['name']} is {record['status']}, so it has no time")
    return record["total"]


def is_rankable(record: Record) -> bool:
    """Whether a case that is `ok` may win: a check has passed it, or it is a function, which has none."""
    return record["verified"] or record.get("is_function", False)


def measured(records: list[Record]) -> list[Record]:
    """The cases that may enter a plot or a ranking."""
    return [record for record in records if record["status"] == "ok"]
