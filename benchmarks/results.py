"""What a run measured, and its form on disk."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

OURS = "jaxfix"
TOLERANCE = 0.05  # A time this far over its target, or over the best peer's, still meets it.


def fastest_peer(times: dict[str, float]) -> str | None:
    return min((name for name in times if name != OURS), key=times.__getitem__, default=None)


@dataclass
class Result:
    """One workload's measurements. The dictionaries are keyed by library.

    `us` is the time that targets are set in: that of the kernels on a GPU, and the wall's on a CPU.
    """

    id: str
    description: str
    us: dict[str, float] = field(default_factory=dict)
    forms: dict[str, str] = field(default_factory=dict)
    wall_us: dict[str, float] = field(default_factory=dict)
    wall_forms: dict[str, str] = field(default_factory=dict)
    every_form: dict[str, dict[str, Any]] = field(default_factory=dict)
    scratch_bytes: dict[str, int] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    kernels: list[dict[str, Any]] = field(default_factory=list)
    scratch_limit: int | None = None
    floor_us: float | None = None
    target: str | None = None
    target_us: float | None = None  # The time that the target comes to, in this run.

    @property
    def libraries(self) -> list[str]:
        return list(dict.fromkeys([*self.wall_us, *self.us, *self.errors]))

    @property
    def best_peer(self) -> str | None:
        """By the wall, as is the lead."""
        return fastest_peer(self.wall_us)

    @property
    def lead(self) -> float | None:
        if OURS not in self.wall_us or self.best_peer is None:
            return None
        return self.wall_us[self.best_peer] / self.wall_us[OURS]

    @property
    def loses(self) -> bool:
        return self.lead is not None and self.lead * (1 + TOLERANCE) < 1

    @property
    def meets_target(self) -> bool | None:
        if self.target is not None and OURS not in self.us:
            return False
        return None if self.target_us is None else self.us[OURS] <= (1 + TOLERANCE) * self.target_us

    @property
    def exceeds_scratch_limit(self) -> bool:
        return (
            self.scratch_limit is not None and self.scratch_bytes.get(OURS, 0) > self.scratch_limit
        )

    def after(self, earlier: "Result") -> "Result":
        """This result. If it has jaxfix alone, the peers are those of `earlier` on the same job."""
        if self.libraries != [OURS] or self.description != earlier.description:
            return self

        def joined(name: str) -> dict[str, Any]:
            peers = {peer: value for peer, value in getattr(earlier, name).items() if peer != OURS}
            return dict(getattr(self, name), **peers)

        same_target_us = earlier.target_us if self.target == earlier.target else None
        return replace(
            self,
            us=joined("us"),
            forms=joined("forms"),
            wall_us=joined("wall_us"),
            wall_forms=joined("wall_forms"),
            every_form=joined("every_form"),
            scratch_bytes=joined("scratch_bytes"),
            errors=joined("errors"),
            target_us=self.target_us or same_target_us,
        )


@dataclass
class Run:
    device: str
    hardware: str
    build: str
    date: str
    versions: dict[str, str]
    method: str = ""  # Of `Result.us`.
    copy_bytes_per_us: float = 0
    results: list[Result] = field(default_factory=list)

    @property
    def libraries(self) -> list[str]:
        names = (name for result in self.results for name in result.libraries)
        return list(dict.fromkeys([OURS, *names]))

    def update(self, later: "Run") -> None:
        """Take `later`'s results, in place of any with the same id."""
        if (later.hardware, later.method) != (self.hardware, self.method):
            raise ValueError(
                f"cannot mix times from {self.hardware} ({self.method}) "
                f"with times from {later.hardware} ({later.method})"
            )
        by_id = {result.id: result for result in self.results}
        for result in later.results:
            by_id[result.id] = result.after(by_id[result.id]) if result.id in by_id else result
        self.results = list(by_id.values())

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Run":
        fields = json.loads(path.read_text())
        results = [Result(**result) for result in fields.pop("results")]
        return cls(**fields, results=results)


def published_runs(docs: Path) -> list[Run]:
    """The runs that the manual's page and chart are made from."""
    return [Run.load(docs / "measurements" / f"{device}.json") for device in ("gpu", "cpu")]
