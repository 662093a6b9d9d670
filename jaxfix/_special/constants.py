"""What the real and the complex functions share."""

import functools
import math
from fractions import Fraction

MAX_ORDER = 100


@functools.cache
def bernoulli(n: int) -> Fraction:
    earlier = sum((math.comb(n + 1, k) * bernoulli(k) for k in range(n)), Fraction(0))
    return -earlier / (n + 1) if n else Fraction(1)
