"""Two ways to time a call: by the wall, and by the GPU's own record of its kernels."""

import importlib
import itertools
import math
import os
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

# Already run once, and returns only when its result is ready. Given a count, the calls that a
# clock measures run so many times in a row, and wait only for the last.
Call = Callable[..., object]


class Event(NamedTuple):
    """A kernel, memset or copy on the GPU, with its times in microseconds."""

    name: str
    start: float
    end: float


@dataclass(frozen=True)
class Kernel:
    """One kernel's share of a call."""

    name: str
    launches: float
    us: float


@dataclass(frozen=True)
class Timing:
    us: float
    kernels: tuple[Kernel, ...] = ()


class Clock(Protocol):
    method: str
    workloads_at_once: int

    def measure(self, calls: Sequence[Call], owners: Sequence[str]) -> list[Timing]: ...


def for_device(device: str) -> Clock:
    """The clock that the device's targets are set by."""
    if device == "gpu":
        try:
            return KernelClock()
        except Exception as error:
            print(f"No kernel times from torch.profiler ({error!r}).", file=sys.stderr)
    return WallClock(device)


def wall_seconds(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


class WallClock:
    """Times the forms of one job in turns, so that a slow spell of the machine falls on all alike.

    On a GPU a turn is a few milliseconds of calls in a row, as a wait after each would cost more
    than a small kernel, and vary more. A CPU might overlap such calls, so there each is waited for.
    """

    workloads_at_once = 1

    # A CPU needs several calls to warm its caches and wake its threads.
    GPU_TURN_SECONDS, CPU_TURN_SECONDS = 0.004, 0.03
    SETTLE_SECONDS = 0.02  # The previous library's threads spin for a while before they sleep.
    SLOW_CALL_SECONDS = 1.0  # A call this long is timed once.
    BUDGET_SECONDS = 0.4  # For one form, once it has had the fewest turns.
    CLOSE = 1.25
    # For any form, for one that is close to its owner's best, and for close rivals for the lead.
    FEWEST_TURNS, USUAL_TURNS, MOST_TURNS = 3, 7, 25

    def __init__(self, device: str) -> None:
        self._in_a_row = device == "gpu"
        self._turn_seconds = self.GPU_TURN_SECONDS if self._in_a_row else self.CPU_TURN_SECONDS
        waits = "one wait after a row of calls" if self._in_a_row else "a wait after each call"
        self.method = f"median wall time of a call, with {waits}"

    def measure(self, calls: Sequence[Call], owners: Sequence[str]) -> list[Timing]:
        seconds = [wall_seconds(call) for call in calls]
        turns: list[list[float]] = [[] for _ in calls]
        running = [i for i, first in enumerate(seconds) if first < self.SLOW_CALL_SECONDS]
        while running:
            for i in running:
                turns[i].append(self._turn(calls[i], math.ceil(self._turn_seconds / seconds[i])))
                seconds[i] = statistics.median(turns[i])
            running = [i for i in running if len(turns[i]) < self._turns_due(i, seconds, owners)]
        return [Timing(each * 1e6) for each in seconds]

    def _turn(self, call: Call, count: int) -> float:
        if self._in_a_row:
            return wall_seconds(lambda: call(count)) / count
        time.sleep(self.SETTLE_SECONDS)
        return statistics.median(wall_seconds(call) for _ in range(count))

    def _turns_due(self, index: int, seconds: list[float], owners: Sequence[str]) -> float:
        own, timed = seconds[index], list(zip(seconds, owners, strict=True))
        if any(owner == owners[index] and self.CLOSE * other < own for other, owner in timed):
            return self.FEWEST_TURNS
        close_to_lead = self.CLOSE * min(seconds)
        rivals = {owner for other, owner in timed if other <= close_to_lead}
        due = self.MOST_TURNS if own <= close_to_lead and len(rivals) > 1 else self.USUAL_TURNS
        return max(self.FEWEST_TURNS, min(due, self.BUDGET_SECONDS / own))


class KernelClock:
    """Reads what CUPTI records, which covers every library in the process.

    A profiler session is slow to open, so one serves many calls. They run one after another with
    a marker kernel between them, and the record is cut at the markers.
    """

    method = "time in which any kernel, memset or copy of a call runs (CUPTI, by torch.profiler)"
    workloads_at_once = 8

    BUDGET_SECONDS = 0.004  # Reading an event back takes far longer than running it.
    FEWEST_CALLS, MOST_CALLS = 2, 10
    EDGE_SECONDS = 0.01  # The profiler drops events that clock skew puts outside its session.
    ATTEMPTS = 3

    def __init__(self) -> None:
        # Detaching CUPTI between sessions is unsafe once CUDA graphs exist.
        os.environ.setdefault("TEARDOWN_CUPTI", "0")
        self._torch = importlib.import_module("torch")
        self._marker_operand = self._torch.zeros(1, dtype=self._torch.int16, device="cuda")
        self._mark()
        self._record(self._mark)  # The first session attaches CUPTI, and may miss events.
        events = self._record(self._mark)
        if not events:
            raise RuntimeError("the profiler sees no GPU activity")
        self._marker_name = events[-1].name

    def measure(self, calls: Sequence[Call], owners: Sequence[str]) -> list[Timing]:
        repeats = [self._repeats(call) for call in calls]

        def run_all() -> None:
            for call, count in zip(calls, repeats, strict=True):
                self._mark()
                for _ in range(count):
                    call()
            self._mark()

        for _ in range(self.ATTEMPTS):
            spans = self._cut_at_markers(self._record(run_all))
            if len(spans) == len(calls) and all(spans):
                return [_per_call(span, count) for span, count in zip(spans, repeats, strict=True)]
        raise RuntimeError(f"the profiler recorded {sum(map(bool, spans))} of {len(calls)} calls")

    def _repeats(self, call: Call) -> int:
        affordable = int(self.BUDGET_SECONDS / wall_seconds(call))
        return max(self.FEWEST_CALLS, min(self.MOST_CALLS, affordable))

    def _mark(self) -> None:
        self._marker_operand.bitwise_not_()
        self._torch.cuda.synchronize()

    def _record(self, work: Call) -> list[Event]:
        """Return everything that `work` ran on the GPU, in order."""
        profiler = self._torch.profiler
        with profiler.profile(activities=[profiler.ProfilerActivity.CUDA], acc_events=True) as run:
            time.sleep(self.EDGE_SECONDS)
            work()
            time.sleep(self.EDGE_SECONDS)
        on_gpu = [e for e in run.events() if e.device_type == self._torch.autograd.DeviceType.CUDA]
        on_gpu.sort(key=lambda event: event.time_range.start)
        return [Event(e.name, e.time_range.start, e.time_range.end) for e in on_gpu]

    def _cut_at_markers(self, events: list[Event]) -> list[list[Event]]:
        markers = [index for index, event in enumerate(events) if event.name == self._marker_name]
        return [events[start + 1 : end] for start, end in itertools.pairwise(markers)]


def _per_call(events: list[Event], calls: int) -> Timing:
    durations = defaultdict(list)
    for event in events:
        durations[event.name].append(event.end - event.start)
    kernels = tuple(
        Kernel(name, len(us) / calls, sum(us) / calls) for name, us in durations.items()
    )
    return Timing(_busy_us(events) / calls, kernels)


def _busy_us(events: list[Event]) -> float:
    """The length of the union of `events`, which are in order of start."""
    busy, covered = 0.0, -math.inf
    for event in events:
        if event.end > covered:
            busy += event.end - max(event.start, covered)
            covered = event.end
    return busy
