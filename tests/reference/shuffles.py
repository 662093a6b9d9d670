"""Permutations and bounded integers."""

import numpy as np

from tests.reference import streams

LEAF = 4096


def fisher_yates(stream, values, leaf):
    values = values.tolist()
    offsets = stream.bounded(streams.SWAP, range(len(values), 0, -1), 32, leaf)
    for i, offset in enumerate(offsets):
        values[i], values[i + offset] = values[i + offset], values[i]
    return values


def digits(stream, size, segment, level, bits):
    blocks = stream.blocks(streams.DIGIT, np.arange(-(-size // 512) * 32), segment, level)
    by_lane = blocks.astype("<u4").view(np.uint8).reshape(-1, 32, 16)
    return by_lane.swapaxes(1, 2).ravel()[:size] & (2**bits - 1)


def leaves(stream, n):
    total_bits = ((n - 1) // LEAF).bit_length()
    levels = -(-total_bits // 8)
    segments = [np.arange(n)]
    for level in range(levels):
        bits = (total_bits + levels - 1 - level) // levels
        parts = []
        for segment, values in enumerate(segments):
            own = digits(stream, len(values), segment, level, bits)
            parts += [values[own == digit] for digit in range(2**bits)]
        segments = parts
    return segments


def randperm(stream, n, k=None):
    k = n if k is None else k
    if n <= min(5 * k, 2**31):
        shuffled = [fisher_yates(stream, leaf, i) for i, leaf in enumerate(leaves(stream, n))]
        return np.concatenate(shuffled).astype(np.int64)[:k]
    moved, drawn = {}, []
    for i, offset in enumerate(stream.bounded(streams.PARTIAL_SWAP, range(n, n - k, -1), 64)):
        drawn.append(moved.get(i + offset, i + offset))
        moved[i + offset] = moved.get(i, i)
    return np.array(drawn, np.int64)


def randint(stream, n, draws):
    return np.array(stream.bounded(streams.BOUNDED, [n] * draws, 64))
