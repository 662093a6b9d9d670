"""The stored sums of one row of a table, valid or not."""

import numpy as np

from tests.reference.sampling import tile_sums, tiled

RUN = 16


def ranks(x, log):
    """Unsigned integers in the order of the values, with every bad value above every good one."""
    bits = np.where(x == 0, 0, x).view(f"u{x.itemsize}")
    if log:
        bits = np.where(x < 0, ~bits, bits | 1 << 8 * x.itemsize - 1)
    return np.where(np.isnan(x), np.iinfo(bits.dtype).max, bits).astype(np.uint64)


def words(x):
    return np.ascontiguousarray(x, "<u8").view("<u4").ravel()


def sums(row, log=False):
    """`run_ends`, `tiles`, `tile_ends` and `scale`."""
    absent = -np.inf if log else 0
    with np.errstate(invalid="ignore"):
        tiles = tiled(row, log)
        tops = ranks(tiles, log).max(axis=1)
        good = ((tiles >= absent) & (tiles < np.inf)).all(axis=1, keepdims=True)
        live = good & (tiles > absent).any(axis=1, keepdims=True)
        running, factors, shift = tile_sums(np.where(good, tiles, absent), log)
    running = np.where(live, running, 0)
    if not (good.all() and live.any()):
        factors, shift = 0, 0
    ends = np.ldexp(running[:, -1:] * factors, -shift).astype(np.uint64).cumsum()
    records = np.stack([running[:, -1].astype(np.uint64), tops], axis=1)
    scale = np.uint32([shift, *words(tops.max())[: tiles.itemsize // 4]])
    return words(running[:, RUN - 1 :: RUN]), words(records), words(ends), scale
