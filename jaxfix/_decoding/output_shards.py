"""Gives each device of an explicit mesh its own tokens and classes of an output layer."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import NamedSharding, PartitionSpec

from jaxfix._decoding import output_passes
from jaxfix._decoding.derivatives import summed_to
from jaxfix._decoding.output_passes import Arrays, Axes
from jaxfix._decoding.output_tiles import Options, Tiles
from jaxfix._jax import Operands, Result, Site, layer


class Shards:
    """Rows stay as they are split. Classes do too, over the mesh axes that the rows leave.

    Any other split of a weight, as in fully sharded data parallelism, is gathered.
    """

    def __init__(self, options: Options, site: Site, rows: Arrays, weights: Arrays) -> None:
        self.options, self.site = options, site
        types = {name: jax.typeof(x) for name, x in rows.items()}
        self.operands = Operands(types, rows["hidden"].ndim - 1)
        self.mesh = max(
            (jax.typeof(x).sharding.mesh for x in (rows | weights).values()),
            key=lambda mesh: not mesh.empty,
        )
        self.by_row = self.operands.row_sharding()
        self.row_axes = _axes(self.by_row)
        split = _axes(jax.typeof(weights["weight"]).sharding.spec[1])
        self.class_axes = tuple(
            a for a in split if a not in self.row_axes and self.mesh.shape[a] > 1
        )
        self.rows, self.weights = rows, self.in_stored_order(weights)
        by_class = self.class_axes or None
        weight = (by_class, None) if "weight" in site.transposed else (None, by_class)
        self.specs = {name: self.spec_of(x) for name, x in rows.items()}
        self.specs |= {"weight": PartitionSpec(*weight), "bias": PartitionSpec(by_class)}
        if "mask" in rows and rows["mask"].dtype == np.bool_:
            self.specs["mask"] = PartitionSpec(*self.specs["mask"][:-1], by_class)

    def in_stored_order(self, arrays: Arrays) -> Arrays:
        return {name: x.T if name in self.site.transposed else x for name, x in arrays.items()}

    def spec_of(self, x: Array) -> PartitionSpec:
        rows = (None if n == 1 else axes for n, axes in zip(x.shape, self.by_row, strict=False))
        return PartitionSpec(*rows, None)

    def run(self, function: Callable[..., Arrays], out_specs: Any, *others: Arrays) -> Arrays:
        """`function(tiles, *others)` on each device."""

        def on_device(rows: Arrays, weights: Arrays, *others: Arrays) -> Arrays:
            count = lax.axis_size(self.class_axes) if self.class_axes else 1
            index = lax.axis_index(self.class_axes) if self.class_axes else 0
            first = index * (self.options.classes // count)
            # An exchange of rows holds them, their masked copy, and what is sent and received.
            tiles = Tiles(self.options, self.site, rows, weights, first, 1 if count == 1 else 4)
            return function(tiles, *others)

        arrays = self.rows, self.weights, *others
        if not self.mesh.explicit_axes:
            return on_device(*arrays)
        specs = (
            *({name: self.specs[name] for name in own} for own in arrays[:2]),
            *jax.tree.map(self.spec_of, others),
        )
        return jax.shard_map(
            on_device,
            mesh=self.mesh,
            in_specs=specs,
            out_specs=out_specs,
            axis_names=set(self.mesh.explicit_axes),
            check_vma=False,
        )(*jax.tree.map(self.moved, arrays, specs))

    def moved(self, x: Array, spec: PartitionSpec) -> Array:
        if not self.mesh.explicit_axes:
            return x
        return jax.sharding.reshard(x, NamedSharding(self.mesh, spec))


def _axes(spec: Any) -> Axes:
    return tuple(jax.tree.leaves(spec))


def _results(options: Options, operands: Operands) -> dict[str, Result]:
    results = {
        "logprobs": Result(operands.core("tokens"), np.float32),
        "faults": Result((1,), np.uint8),
        "levels": Result((3,), options.wide),
        "last": Result((1,), np.int32),
    }
    return results | ({"entropy": Result((1,), np.float32)} if options.entropy else {})


def _forward(
    options: Options, site: Site, rows: Arrays, weights: Arrays, for_gradient: bool
) -> Arrays:
    shards = Shards(options, site, rows, weights)
    if math.prod(shape := shards.operands.rows()) == 0:
        results = _results(options, shards.operands)
        return {name: jnp.zeros((*shape, *r.core), r.dtype) for name, r in results.items()}
    return shards.run(
        lambda tiles: output_passes.forward(tiles, shards.class_axes, for_gradient),
        PartitionSpec(*shards.by_row, None),
    )


def _backward(
    options: Options,
    site: Site,
    rows: Arrays,
    weights: Arrays,
    results: Arrays,
    cotangents: Arrays,
    wanted: Sequence[str],
) -> Arrays:
    shards, given = Shards(options, site, rows, weights), rows | weights
    if math.prod(shards.operands.rows()) == 0:
        return {name: jnp.zeros_like(given[name]) for name in wanted}

    def on_device(tiles: Tiles, results: Arrays, cotangents: Arrays) -> Arrays:
        sums = output_passes.backward(tiles, results, cotangents, wanted, shards.row_axes)
        for name in sums.keys() & rows.keys():
            shape = tiles.shapes[name]
            own = sums[name].reshape(shape) if name == "hidden" else tiles.as_given(sums[name])
            sharing = [a for a in shards.row_axes if a not in _axes(tuple(shards.specs[name]))]
            own = lax.psum(summed_to(shape, own), (*sharing, *shards.class_axes))
            sums[name] = own.astype(rows[name].dtype)
        return sums

    found = shards.run(on_device, {k: shards.specs[k] for k in wanted}, results, cotangents)
    return {
        name: shards.moved(x, jax.typeof(given[name]).sharding.spec)
        for name, x in shards.in_stored_order(found).items()
    }


score_layer = layer("output_logprobs", _results, {"logprobs", "entropy"}, _forward, _backward)
