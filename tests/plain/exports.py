"""Exports for a platform that we lack, and the suite's tests of them."""

import re

from benchmarks import plain


def export(function, platform, *args):
    exported = plain.export(function, platform, *args)
    text = exported.mlir_module()
    assert "custom_call @jaxfix" not in text
    if not any(x.dtype == "float64" or x.dtype == "complex128" for x in exported.in_avals):
        assert not re.search(r"[<x]f64>", text)
    return exported


def borrow(namespace, module, *, slow=(), without=()):
    """Collects the tests of `module` again, in a class, to run on the `device` of this folder.

    Those whose ids start with one of `slow` count as exhaustive. Those named in `without` promise
    more than other platforms do, or run nothing.
    """
    tests = {name: test for name, test in vars(module).items() if name.startswith("test_")}
    assert {name.partition("[")[0] for name in (*slow, *without)} <= tests.keys()
    members = {name: staticmethod(test) for name, test in tests.items() if name not in without}
    marks = getattr(module, "pytestmark", [])
    members |= {"slow": tuple(slow), "without": tuple(without)}
    members["pytestmark"] = marks if isinstance(marks, list) else [marks]
    name = module.__name__.rpartition(".")[2].title().replace("_", "")
    namespace[name] = type(name, (), members)
