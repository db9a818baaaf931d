"""The step `β = 1 − d` of the messages, and how `damping=auto` adapts it.

An iteration is accepted if its misfit `Σ (|z| − y)²` is no more than the largest of the last three accepted ones, or
if `β` is at its least already. Then `β` grows for the next iteration, and otherwise it shrinks. No iteration is taken
back. The rule and its constants are those of gPIE, https://github.com/sacbow/gpie-inference, which also divides the
misfit by the pixels and the noise variance; that changes no comparison.
"""

from types import ModuleType

from backends import Array

GROWTH = 1.4
SHRINKAGE = 0.8
LEAST_STEP = 0.05

# The entries of `State.schedule`.
STEP = 0  # β
MISFIT = 1  # of the latest iteration
ACCEPTED = slice(2, 5)  # the last three accepted misfits, newest first; negative while there is none
FIRST_SCHEDULE = (1.0, 0.0, -1.0, -1.0, -1.0)  # undamped, as there is no old message to keep a share of


def adapt_step(xp: ModuleType, schedule: Array) -> None:
    """Apply the rule above. It is array code, so that a GPU need not tell the host its misfit."""
    step = schedule[STEP]
    misfit = schedule[MISFIT]
    worst = xp.max(schedule[ACCEPTED])
    accepted = (misfit <= worst) | (worst < 0) | (step <= LEAST_STEP)
    with_latest = schedule[MISFIT : ACCEPTED.stop - 1]
    schedule[ACCEPTED] = xp.where(accepted, with_latest, schedule[ACCEPTED])
    schedule[STEP] = xp.clip(xp.where(accepted, step * GROWTH, step * SHRINKAGE), LEAST_STEP, 1)
