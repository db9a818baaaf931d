"""The profiled pass behind a verdict. It has a worker of its own, after all timing is over."""

from contextlib import nullcontext

from runner.execution.lock import machine_turn
from runner.execution.parents import WorkerContext, kind_of_case
from runner.execution.progress import for_this_node
from runner.execution.questions import ask_fork, ask_new_program
from runner.execution.workers import WorkerEnded
from runner.study.messages import FunctionCost, ProfileTask
from runner.study.schema import Case, Record, total_of
from runner.worker.phase_timer import WHOLE


def profile_functions(case: Case, record: Record) -> dict[str, FunctionCost]:
    """The cost of each of the side's own functions in a call. It is empty if the pass fails."""
    case = for_this_node(case)
    call_s = total_of(record)["median_s"]
    task = ProfileTask(do="profile", case=case, call_s=call_s, has_phases=list(record["phases"]) != [WHOLE])
    context = WorkerContext.of(case)
    try:
        with machine_turn() if case["measure"]["lock"] else nullcontext():
            if case["on_gpu"]:
                return ask_new_program(context, lambda worker: worker.ask(task))["functions"]
            return ask_fork(kind_of_case(case), context, lambda worker: worker.ask(task))["functions"]
    except WorkerEnded:
        return {}
