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

Call = Callable[[], object]  # Already run once, and returns only when its result is ready.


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

    def measure(self, calls: Sequence[Call]) -> list[Timing]: ...


def for_device(device: str, wall_budget_seconds: float = 0.15) -> Clock:
    if device == "cpu":
        return WallClock(wall_budget_seconds)
    try:
        return KernelClock()
    except Exception as error:
        print(f"No kernel times from torch.profiler ({error!r}): using wall time.", file=sys.stderr)
        return WallClock(wall_budget_seconds)


def wall_seconds(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


class WallClock:
    method = "median wall time of a call, dispatch included"
    workloads_at_once = 1

    MOST_CALLS = 200
    SLOW_CALL_SECONDS = 1.0  # A call this long is timed once.
    SETTLE_SECONDS = 0.02  # The previous library's threads spin for a while before they sleep.

    def __init__(self, budget_seconds: float) -> None:
        self._budget_seconds = budget_seconds

    def measure(self, calls: Sequence[Call]) -> list[Timing]:
        return [Timing(self._median_seconds(call) * 1e6) for call in calls]

    def _median_seconds(self, call: Call) -> float:
        time.sleep(self.SETTLE_SECONDS)
        samples = [wall_seconds(call)]
        fewest = 1 if samples[0] > self.SLOW_CALL_SECONDS else 5
        while len(samples) < fewest or (
            len(samples) < self.MOST_CALLS and sum(samples) < self._budget_seconds
        ):
            samples.append(wall_seconds(call))
        return statistics.median(samples)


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

    def measure(self, calls: Sequence[Call]) -> list[Timing]:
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
