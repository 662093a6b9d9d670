"""Makes an eager call one dispatch: the whole function is jitted, with its check inside."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar, cast

import jax
import numpy as np
from jax import Array
from jax.extend.backend import get_backend
from jax.extend.core import find_top_trace

from jaxfix._backend import checks_passed

Function = TypeVar("Function", bound=Callable[..., Any])
# Gives what the function makes of a value on the host. It also gets all the arguments, by name.
Converter = Callable[[Any, dict[str, Any]], Any]

# While an eager call is traced, this lists the checks in it.
eager_checks: ContextVar[list[Any] | None] = ContextVar("eager_checks", default=None)

_ALWAYS_STATIC = (type(None), bool, str, type, np.dtype, tuple)
_NUMBERS = (int, float, np.integer, np.floating)
_MOST_PROGRAMS, _MOST_NUMBERS = 256, 64


def one_dispatch(*static: str, **converters: Converter) -> Callable[[Function], Function]:
    """Names the numbers that are static, and those that are operands, which must not recompile.

    A call that fails, or that has any other argument, such as an array that JAX would narrow, runs
    the function as it is written. So the function alone decides what it accepts, and words errors.
    """

    def decorate(function: Any) -> Any:
        code = getattr(function, "__wrapped__", function).__code__
        positional = code.co_varnames[: code.co_argcount]

        @functools.cache
        def caller(keywords: tuple[str, ...], *types: type) -> _Caller:
            count = len(types) - len(keywords)
            named = list(zip((*positional[:count], *keywords), types, strict=True))
            return _Caller(function, count, named, static, converters)

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            is_eager = type(find_top_trace(())).__name__ == "EvalTrace"
            # These would take a second try for a reuse, and the NaN of padding for an error.
            if is_eager and not (jax.debug_key_reuse.value or jax.debug_nans.value):
                values = (*args, *kwargs.values())
                try:
                    return caller((*kwargs,), *map(type, values))(values)
                except Exception:
                    pass
            return function(*args, **kwargs)

        return call

    return cast(Callable[[Function], Function], decorate)


class _Caller:
    """Makes the calls whose arguments have these names and types."""

    def __init__(
        self,
        function: Callable[..., Any],
        positional: int,
        arguments: Sequence[tuple[str, type]],
        static: Collection[str],
        converters: Mapping[str, Converter],
    ) -> None:
        # Elsewhere a compiled check is a callback, whose error would be reported again at exit.
        if not any(name in get_backend().platform_version.lower() for name in ("cpu", "cuda")):
            raise NotImplementedError
        self._function, self._positional, self._converters = function, positional, converters
        self._names, types = zip(*arguments, strict=True)
        self._fixed = [
            i
            for i, (name, kind) in enumerate(arguments)
            if issubclass(kind, _ALWAYS_STATIC) or (name in static and issubclass(kind, _NUMBERS))
        ]
        self._shapes = [i for i in self._fixed if types[i] is tuple]
        self._moving = [i for i in range(len(types)) if i not in self._fixed]
        self._others = [
            (at, i) for at, i in enumerate(self._moving) if not issubclass(types[i], Array)
        ]
        self._program = functools.lru_cache(_MOST_PROGRAMS)(self._new_program)
        # Sending a number to a GPU takes longer than the rest of the call, so those sent are kept.
        # How one is converted may depend on the types of the others.
        self._typed = [i for i in self._moving if self._names[i] != "key"]
        self._sent = functools.lru_cache(_MOST_PROGRAMS)(lambda *_: dict[Any, Array]())

    def __call__(self, values: Sequence[Any]) -> Any:
        # Unlike ==, repr tells 2.0 from 2 in a shape, and -0.0 from 0.0.
        shapes = [repr(values[i]) for i in self._shapes]
        program = self._program(
            *[values[i] for i in self._fixed], *shapes, jax.default_prng_impl.value
        )
        operands = [values[i] for i in self._moving]
        if self._others:
            self._convert(operands, values, program)
        passed = checks_passed()
        results, checks = program(*operands)
        # An error surfaces when a result is awaited. That is slow on a GPU, and needless if XLA ran
        # the checks on this thread.
        if checks_passed() - passed < len(checks):
            jax.tree.leaves(results)[0].block_until_ready()
        return results

    def _new_program(self, *constants: Any) -> Any:
        def traced(*operands: Any) -> Any:
            given = dict(zip([*self._moving, *self._fixed], (*operands, *constants), strict=False))
            named = [(name, given[i]) for i, name in enumerate(self._names)]
            args, kwargs = [x for _, x in named[: self._positional]], named[self._positional :]
            checks: list[Any] = []
            token = eager_checks.set(checks)
            try:
                results = self._function(*args, **dict(kwargs))
            finally:
                eager_checks.reset(token)
            if checks and jax.tree.leaves(results)[0].size == 0:
                raise NotImplementedError  # XLA would drop a check that no value depends on.
            return results, [None] * len(checks)

        traced.__name__ = self._function.__name__
        return jax.jit(traced)

    def _convert(self, operands: list[Any], values: Sequence[Any], program: Any) -> None:
        sent = None
        if jax.sharding.get_abstract_mesh().empty:  # Or an array would be bound to the mesh.
            beside = jax.tree.leaves([values[i] for i in self._typed])
            types = [(getattr(x, "dtype", None), getattr(x, "weak_type", None)) for x in beside]
            sent = self._sent(program, jax.enable_x64.value, jax.default_device.value, *types)
        for at, i in self._others:
            if sent is None or not isinstance(values[i], _NUMBERS):
                operands[at] = self._converted(i, values)
                continue
            key = i, repr(values[i])
            if (x := sent.get(key)) is None or x.is_deleted():
                if len(sent) >= _MOST_NUMBERS:
                    sent.clear()
                x = sent[key] = jax.device_put(self._converted(i, values))
            operands[at] = x

    def _converted(self, i: int, values: Sequence[Any]) -> Any:
        x, name = values[i], self._names[i]
        is_real = type(x) is np.ndarray and x.dtype.kind in "biuf"
        if name in self._converters and (is_real or isinstance(x, _NUMBERS)):
            return self._converters[name](x, dict(zip(self._names, values, strict=True)))
        if is_real and jax.dtypes.canonicalize_dtype(x.dtype) == x.dtype:
            return x
        if name == "self" and all(isinstance(leaf, Array) for leaf in jax.tree.leaves(x)):
            return x
        raise NotImplementedError
