import errno
import fcntl
import os
import signal
import subprocess
import sys
import threading

import pytest
from helpers import MINE, QUIET, wait_for

from backends import machine
from runner.execution import lock
from runner.execution.lock import machine_turn
from runner.support.errors import UserError


def test_the_guard_counts_all_that_a_worker_needs(call, study):
    """Memory that is only in use for now is judged by the worker, and `resume` tries such a case again."""
    sizes = f"workload.check_bytes=5000,{machine.memory_limit() - 1},{2 * machine.memory_limit()}"
    fits, crowded, hopeless = study(*QUIET, *MINE, "workload=greedy", "-m", sizes)["cases"]
    assert (fits["status"], fits["memory"]["estimate_bytes"], fits["memory"]["admitted_bytes"]) == ("ok", 1000, 5000)
    assert all("more than the" in case["reason"] for case in (crowded, hopeless))
    assert (bool(crowded["log"]), bool(hopeless["log"])) == (True, False)
    assert "1 case of 3 to run" in call("resume", "study")


def test_a_backend_that_gives_no_reason_costs_only_its_cases(study):
    cases = study(*QUIET, *MINE, "workload=acting", "-m", "backend=refusing,numpy")["cases"]
    assert [case["status"] for case in cases] == ["skipped", "ok"]
    assert cases[0]["reason"]


class Waited(Exception):
    pass


def must_wait(gpu):
    def give_up():
        raise Waited

    try:
        with machine_turn(give_up, gpu):
            return False
    except Waited:
        return True


def test_work_on_different_gpus_runs_side_by_side():
    with machine_turn(gpu="first"):
        assert [must_wait(gpu) for gpu in ("second", "first", None)] == [False, True, True]
    with machine_turn():
        assert [must_wait(gpu) for gpu in ("second", None)] == [True, True]
    assert not must_wait(None)


@pytest.mark.skipif(not os.path.exists("/proc/locks"), reason="the system does not list who holds a lock")
def test_one_who_waits_is_told_once_that_the_holder_is_stopped(monkeypatch):
    warnings = []
    monkeypatch.setattr(lock, "warn", warnings.append)
    monkeypatch.setattr(lock, "_SECONDS_BETWEEN_LOOKS", 0.01)
    source = "from runner.execution.lock import machine_turn\nwith machine_turn():\n    input('held\\n')"
    waiting = threading.Event()

    def wait_for_the_lock():
        with machine_turn(waiting.set):
            pass

    waiter = threading.Thread(target=wait_for_the_lock)
    with subprocess.Popen([sys.executable, "-c", source], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        try:
            assert holder.stdout.readline() == b"held\n"
            waiter.start()
            assert waiting.wait(60)
            waiter.join(0.2)
            assert warnings == []
            holder.send_signal(signal.SIGSTOP)
            wait_for(lambda: warnings)
            waiter.join(0.2)
            assert waiter.is_alive()
        finally:
            holder.kill()
    waiter.join(60)
    (warning,) = warnings
    assert not waiter.is_alive()
    assert warning.startswith(f"Process {holder.pid} of the user")
    assert "is stopped" in warning


def test_the_lock_works_under_the_rule_of_nfs(monkeypatch):
    """flock(2): over NFS, an exclusive lock needs a file that is open for writing."""
    real = fcntl.flock

    def flock(descriptor, kind):
        if kind & fcntl.LOCK_EX and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, os.strerror(errno.EBADF))
        real(descriptor, kind)

    monkeypatch.setattr(fcntl, "flock", flock)
    assert [must_wait(None), must_wait(None)] == [False, False]
    monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(UserError, match="Make it writable"):
        must_wait(None)
