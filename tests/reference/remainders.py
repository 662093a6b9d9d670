"""NumPy's `divmod`, with the true floor wherever the dtype holds it."""

import numpy as np


def true_divmod(x, y):
    with np.errstate(all="ignore"):
        quotient, rest = map(np.array, np.divmod(x, y))
        if rest.dtype not in (np.float32, np.float64):
            return quotient, rest
        x, y = (np.broadcast_to(np.asarray(a, rest.dtype), rest.shape) for a in (x, y))
        # NumPy is right below this range. Above it only an exact quotient is held, as NumPy finds.
        bits = np.finfo(x.dtype).nmant + 1
        doubtful = (abs(quotient) >= 2.0 ** (bits - 6)) & (abs(quotient) < 2.0 ** (2 * bits + 4))
    (top, above), (bottom, below) = np.frexp(x[doubtful]), np.frexp(y[doubtful])
    top, bottom = (np.ldexp(part, bits).astype(np.int64).astype(object) for part in (top, bottom))
    floor = (top << (above - below).astype(object)) // bottom
    rounded = floor.astype(np.float64).astype(x.dtype)
    is_held = rounded.astype(np.float64).astype(object) == floor
    quotient[doubtful] = np.where(is_held, rounded, quotient[doubtful])
    return quotient, rest
