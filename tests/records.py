"""An op's record, which enrols it in every shared test and in the stored exports.

Any module in a folder of tests/ may define a list `RECORDS`: the op's own test file, or a family's
`records.py`. That module cannot itself import the views of tests/calls.py, which are made from it.
"""

import enum
import functools
import importlib
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

TESTS = Path(__file__).parent

# The length of a stored export's rows. Every CUDA target that has a workspace gets one here.
CLASSES = 5000


class Kind(enum.Enum):
    ROW_SAMPLER = "With a key for each row, it treats each row alone."
    DROP_IN = "It takes one key."
    ELEMENTWISE = "It takes no key, and is differentiated."
    SCORE = "It takes no key, treats each row alone, and is differentiated."
    FORMULA = "XLA decides its last bits, so the shared tests, which compare bits, omit it."


@dataclass(frozen=True)
class Record:
    name: str  # Of the public function.
    kind: Kind
    # By variant, with "" for the plain one. Each takes a key, positive x of shape [..., 12], and y
    # from 0 to 1 of shape [..., 1].
    calls: dict[str, Callable]
    # By the name of a file in tests/data/exported. Each takes a key and positive values of shape
    # [rows, CLASSES], and returns a list of small arrays.
    exports: dict[str, Callable] = field(default_factory=dict)
    # For variants whose call passes Python or NumPy values, a twin that passes none. Its fourth
    # argument has arrays on the device: see test_transfer_guard_sees_no_transfer_of_jaxfix.
    from_device: dict[str, Callable] = field(default_factory=dict)
    reads_classes: bool = False  # The last axis of x is a row of classes,
    keeps_classes: bool = False  # and the results have that axis too.
    only_key: bool = False  # It reads neither x nor y.

    def named(self, calls: dict[str, Callable]) -> dict[str, Callable]:
        return {f"{self.name} {variant}".strip(): call for variant, call in calls.items()}


@functools.cache
def all_records() -> list[Record]:
    modules = [
        ".".join(path.relative_to(TESTS.parent).with_suffix("").parts)
        for path in sorted(TESTS.glob("*/*.py"))
        if re.search(r"^RECORDS\b", path.read_text(), re.MULTILINE)
    ]
    return [record for name in modules for record in importlib.import_module(name).RECORDS]


def stored_programs() -> dict[str, Callable]:
    return {name: program for record in all_records() for name, program in record.exports.items()}
