"""The filters of a decoding job, and how they reach each library's form."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Filters:
    """Each is a number, an array with a value for each row, or absent."""

    top_k: Any = None
    top_p: Any = None
    min_p: Any = None

    def __str__(self) -> str:
        named = [f"{name.replace('_', '-')} {value}" for name, value in vars(self).items() if value]
        return " and ".join(named) or "no filter"


UNFILTERED = Filters()


@dataclass(frozen=True)
class Static:
    """What is known while compiling. The `traced` settings follow the logits as operands."""

    constants: Filters = UNFILTERED
    traced: tuple[str, ...] = ()
    largest_top_k: int = 0
    always_top_k: bool = False
    logprob: bool = False
    options: tuple[tuple[str, str], ...] = ()  # jaxfix's `ties` and `method`.

    def filters(self, arrays: Sequence[Any]) -> Filters:
        return replace(self.constants, **dict(zip(self.traced, arrays, strict=True)))

    def columns(self, arrays: Sequence[Any]) -> Filters:
        return self.filters([array[:, None] for array in arrays])
