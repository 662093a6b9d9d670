"""What follows from an op's native declaration: its results' types, attributes and scratch."""

import math
from collections.abc import Mapping
from typing import Any

import jax

from jaxfix._jax.types import Operands, Result, Workspace

Params = Mapping[str, Any]


class Signature:
    """A `declared` signature of core/base/signature.h."""

    def __init__(self, declared: Any, sharded_as: str | None) -> None:
        self._declared, self._sharded_as = declared, sharded_as
        self._axes = {port.name: port.core for port in declared.operands}
        self.ranks = {name: len(axes) for name, axes in self._axes.items()}
        self.aliases = {
            list(self.ranks).index(port.like): index
            for index, port in enumerate(declared.results)
            if port.is_in_place
        }

    def result_ports(self, params: Params) -> list[Any]:
        ports = self._declared.results
        return [port for port in ports if not port.is_optional or params.get(port.name)]

    def results(self, operands: Operands, params: Params) -> list[Result]:
        sizes = self._sizes(operands, params)

        def result(port: Any) -> Result:
            core = tuple(int(axis) if axis.isdigit() else sizes[axis] for axis in port.core)
            if port.like:
                return Result(core, operands.dtype(port.like))
            return Result(core, port.dtypes[0] if len(port.dtypes) == 1 else params["dtype"])

        first, *others = map(result, self.result_ports(params))
        return [first._replace(sharded_as=self._sharded_as), *others]

    def attributes(self, params: Params) -> dict[str, Any]:
        names = (attribute.name for attribute in self._declared.attributes)
        return {name: params[name] for name in names if name in params}

    def workspaces(self, operands: Operands, params: Params) -> list[Workspace]:
        left_out = {named.name: 0 for named in self._declared.attributes + self._declared.results}
        sizes = left_out | self._sizes(operands, params)

        def workspace(port: Any) -> Workspace:
            names = [name for name in port.operands if name in operands.avals]
            pairs = zip(operands.rows(), operands.only(names).rows(), strict=True)
            sharers = math.prod(size for size, own in pairs if own == 1)
            # A symbolic size may turn out to be any.
            known = {
                name: 2**63 - 1 if jax.export.is_symbolic_dim(size) else int(size)
                for name, size in (sizes | {"sharers": sharers}).items()
                if isinstance(size, int) or jax.export.is_symbolic_dim(size)
            }
            return Workspace(port.row_bytes(known), names)

        return list(map(workspace, self._declared.scratch))

    def _sizes(self, operands: Operands, params: Params) -> dict[str, Any]:
        return dict(params) | {
            axis: size
            for name in operands.avals
            for axis, size in zip(self._axes[name], operands.core(name), strict=False)
        }
