"""Overrules the kernels' plans, so that a test can take any route at a small size."""

import contextlib
import importlib

from jaxfix import _backend

_CPU = importlib.import_module(f"jaxfix._cpu_{_backend.instruction_set}")
_CUDA = importlib.import_module("jaxfix._cuda") if _backend.host.cuda_architectures else None
ARITHMETIC = ["arithmetic.float64", "arithmetic.float32"]
_in_force = [((), (), None)]


def _apply(forced, forbidden, device):
    if _CUDA:
        _CUDA.override_plans(list(forced), list(forbidden), device)
    _CPU.override_plans(list(forced), list(forbidden))


def _routes_taken():
    return _CPU.routes_taken() | (_CUDA.routes_taken() if _CUDA else set())


def offered():
    """Every route that plans have chosen among, so far in the innermost block."""
    return _CPU.routes_offered() | (_CUDA.routes_offered() if _CUDA else set())


@contextlib.contextmanager
def overridden(forced=(), forbidden=(), device=None):
    """Yields a function that gives the set of routes taken so far in the block.

    A route in `forced` is taken wherever it is possible, and one in `forbidden` only where no other
    is. `device` replaces fields of the GPU's description, such as `{"cluster_blocks": 1}`.

    A plan is made when its call runs, so nothing is compiled again, and a result must be ready
    before the block ends or its routes are read. A CUDA graph replays the plan that it was
    captured with.
    """
    _apply(forced, forbidden, device)
    _in_force.append((forced, forbidden, device))
    try:
        yield _routes_taken
    finally:
        _in_force.pop()
        _apply(*_in_force[-1])
