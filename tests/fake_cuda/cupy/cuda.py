"""Devices, streams and events of the stand-in. All work is done at once, so only the calls are tested."""

import os
import time
from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import ClassVar

ranges = []
nvtx = SimpleNamespace(RangePush=ranges.append, RangePop=ranges.pop)
cufft = SimpleNamespace(CUFFT_FORWARD=-1, CUFFT_INVERSE=1)
runtime = SimpleNamespace(
    getDeviceCount=lambda: 1, getDeviceProperties=lambda _: {"name": b"Stand-in"}, runtimeGetVersion=lambda: 13000
)


_captures = []
outside_graphs = []  # the launches that were no part of a graph
replays = []  # for each launch of a graph, the number of its nodes


def is_capturing():
    return bool(_captures)


def queued(work):
    """During a capture, the work is only noted."""

    def queue(*arguments):
        if _captures:
            _captures[-1].append(lambda: work(*arguments))
        else:
            outside_graphs.append(work)
            work(*arguments)

    return queue


class _Scope(AbstractContextManager):
    def __exit__(self, *_):
        pass


class Device(_Scope):
    mem_info = (2**30, 2**31)

    def __init__(self, device):
        assert device == 0

    def use(self):
        pass

    def synchronize(self):
        pass


class Event:
    moment = None


class Stream:
    null = None
    entered: ClassVar = []
    ptr = 0

    def __init__(self, non_blocking=False):
        pass

    @classmethod
    def from_external(cls, obj):
        stream = cls()
        version, stream.ptr = obj.__cuda_stream__()
        assert version == 0
        return stream

    def __enter__(self):
        self.entered.append(self)
        return self

    def __exit__(self, *_):
        self.entered.pop()

    def begin_capture(self):
        _captures.append([])

    def end_capture(self):
        calls = _captures.pop()
        if os.environ.get("FAKE_CUDA_NO_GRAPHS"):
            raise RuntimeError("cudaErrorStreamCaptureInvalidated: operation failed due to a previous error")

        def launch():
            replays.append(len(calls))
            for call in calls:
                call()

        return SimpleNamespace(launch=launch)

    def record(self, event=None):
        event = event or Event()
        event.moment = time.perf_counter()
        return event

    def wait_event(self, event):
        assert event.moment


Stream.null = Stream()


def get_current_stream():
    return Stream.entered[-1] if Stream.entered else Stream.null


def get_elapsed_time(start_event, end_event):
    return 1000 * (end_event.moment - start_event.moment)


class MemoryHook:
    active: ClassVar = []

    def __enter__(self):
        self.active.append(self)

    def __exit__(self, *_):
        self.active.remove(self)
