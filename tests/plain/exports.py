"""Exports for a platform that we lack, and the suite's tests of them."""

import re
from unittest import mock

from benchmarks import plain


def unchecked(function):
    """As if each call had `check=False`, which an export for these platforms needs."""

    def call(*args):
        with mock.patch("jaxfix._sampling.faults.guarded", lambda _, values, *__, **___: values):
            return function(*args)

    return call


def export(function, platform, *args):
    exported = plain.export(unchecked(function), platform, *args)
    text = exported.mlir_module()
    assert "custom_call @jaxfix" not in text
    if not any(x.dtype == "float64" or x.dtype == "complex128" for x in exported.in_avals):
        assert not re.search(r"[<x]f64>", text)
    return exported


def borrow(namespace, module, *, quick, without=()):
    """Collects the tests of `module` again, in a class, to run on the `device` of this folder.

    Each new shape takes a second to compile, so all but the `quick` ones count as exhaustive. Those
    in `without` promise more than other platforms do, or run nothing. An entry is a test's name
    without "test_", and after a space perhaps a regular expression to find in its parameters' id.
    """
    tests = {name: test for name, test in vars(module).items() if name.startswith("test_")}
    assert {f"test_{entry.split()[0]}" for entry in (*quick, *without)} <= tests.keys()
    members = {name: staticmethod(test) for name, test in tests.items()}
    marks = getattr(module, "pytestmark", [])
    members["pytestmark"] = marks if isinstance(marks, list) else [marks]
    name = module.__name__.rpartition(".")[2].title().replace("_", "")
    namespace[name] = type(name, (), members | {"quick": quick, "without": without})


def is_listed(item, entries):
    parameters = item.name.partition("[")[2].removesuffix("]")
    return any(
        item.originalname == f"test_{name}" and re.search(pattern, parameters)
        for name, _, pattern in (entry.partition(" ") for entry in entries)
    )
