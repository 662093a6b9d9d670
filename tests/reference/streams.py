"""Philox, and the stream of one row."""

import jax
import numpy as np

from jaxfix._backend import host

DRAW, SCORE_HIGH, SCORE_LOW, SPACING, SWAP, DIGIT, PARTIAL_SWAP, BOUNDED, TRIAL = range(9)
GUMBEL_HIGH, GUMBEL_LOW, ACCEPT, RESIDUAL = range(9, 13)
SPLIT = 13
MASK = 0xFFFFFFFF


def philox(counter, key):
    c = np.broadcast_arrays(*(np.asarray(word, np.uint64) for word in counter))
    k0, k1 = map(int, key)
    for _ in range(10):
        p0, p2 = c[0] * 0xD2511F53, c[2] * 0xCD9E8D57
        c = [(p2 >> 32) ^ c[1] ^ k0, p2 & MASK, (p0 >> 32) ^ c[3] ^ k1, p0 & MASK]
        k0, k1 = (k0 + 0x9E3779B9) & MASK, (k1 + 0xBB67AE85) & MASK
    return np.stack(c, axis=-1)


class Stream:
    def __init__(self, key, position=0):
        words = np.asarray(jax.random.key_data(key)).ravel()
        tag = 0x6A617866 ^ len(words) << 24
        self.seed = np.zeros(4, np.uint64)
        for first in range(0, len(words), 4):
            group = words[first : first + 4]
            self.seed[: len(group)] ^= group
            self.seed = philox(self.seed, (position & MASK, position >> 32 ^ tag))

    def blocks(self, purpose, index, segment=0, step=0):
        index = np.asarray(index, np.uint64)
        use = self.seed[2] ^ np.uint64(purpose | step << 8)
        words = philox((index, segment, use, self.seed[3]), self.seed[:2])
        if host.rigged and step == 0:
            words[index % 16 == 0], words[index % 16 == 1] = 0, MASK
        return words

    def words32(self, purpose, count, segment=0):
        return self.blocks(purpose, np.arange(-(-count // 4)), segment).ravel()[:count]

    def words64(self, purpose, count):
        halves = self.words32(purpose, 2 * count)
        return halves[0::2] | halves[1::2] << 32

    def bounded(self, purpose, ranges, bits, segment=0):
        """An integer below each of `ranges`, by multiplying and rejecting."""
        count, per_block = len(ranges), 128 // bits
        words = (
            self.words32(purpose, count, segment) if bits == 32 else self.words64(purpose, count)
        )
        values, self.rejections = [], 0
        for i, (word, size) in enumerate(zip(words.tolist(), ranges, strict=True)):
            retry = 0
            while word * size % 2**bits < 2**bits % size:
                retry += 1
                block = self.blocks(purpose, [i // per_block], segment, retry).astype("<u4")
                word = int(block.ravel().view(f"<u{bits // 8}")[i % per_block])
            self.rejections += retry
            values.append(word * size >> bits)
        return values
