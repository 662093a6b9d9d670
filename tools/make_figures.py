"""Draw docs/figures: speed from docs/measurements, and bias and error as measured on the spot.

Run `python -m tools.make_figures` at the repository's root. It needs matplotlib and mpmath.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import matplotlib
import mpmath
import numpy as np
from jax.scipy import special
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

import jaxfix
from benchmarks.headlines import headlines
from benchmarks.operands import recorded_logits
from benchmarks.results import OURS, Run, published_runs

DOCS = Path(__file__).parents[1] / "docs"
NAMES = ["speed", "sampling_bias", "digamma_error"]

# The Okabe-Ito colours, with a marker each, so that the figures also read without colour.
STYLE = {
    OURS: ("#0072B2", "o"),
    "JAX": ("#D55E00", "o"),
    "PyTorch": ("#009E73", "s"),
    "CuPy": ("#CC79A7", "^"),
    "NumPy/SciPy": ("#E69F00", "D"),
    "FlashInfer": ("#56B4E9", "v"),
}
JAX_LABEL = f"JAX {jax.__version__}"


def speed_figure(runs: list[Run]) -> Figure:
    figure = Figure(figsize=(6.5 * len(runs), 6.4), layout="constrained")
    panels = figure.subplots(1, len(runs), squeeze=False)[0]
    legend: dict[str, Artist] = {}
    for axes, run in zip(panels, runs, strict=True):
        draw_speed(axes, run)
        handles, labels = axes.get_legend_handles_labels()
        legend.update(zip(labels, handles, strict=True))
    figure.legend(handles=list(legend.values()), loc="outside lower center", ncols=len(legend))
    return figure


def draw_speed(axes: Axes, run: Run) -> None:
    labels, shown = zip(*headlines(run).items(), strict=True)
    axes.axvline(1, color=STYLE[OURS][0], linewidth=2, label=OURS)
    for peer in run.libraries[1:]:
        walls = enumerate(result.wall_us for result in shown)
        points = [(us[peer] / us[OURS], row) for row, us in walls if peer in us]
        if points:
            colour, marker = STYLE[peer]
            x, y = np.transpose(points)
            axes.scatter(x, y, color=colour, marker=marker, label=peer, zorder=3, alpha=0.85)

    axes.set_yticks(range(len(shown)), [label.replace("`", "") for label in labels])
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    ticks = [tick for tick in (0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000) if low <= tick <= high]
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.invert_yaxis()
    axes.grid(color="0.9")
    axes.set_title(run.hardware, loc="right")
    axes.set_xlabel("wall time as a multiple of jaxfix's")


def bias_figure() -> Figure:
    figure = Figure(figsize=(13, 3.9), layout="constrained")
    equal, real, large = figure.subplots(1, 3)

    draws = draw_from_logits(jnp.zeros(1000, jnp.bfloat16), 100_000)
    shares = {name: np.bincount(x // 100, minlength=10) / len(x) for name, x in draws.items()}
    draw_shares(equal, [f"{100 * i}" for i in range(10)], np.full(10, 0.1), shares)
    equal.set(
        title="categorical: 1000 equal bfloat16 logits", xlabel="class, in bins of 100 (1e5 draws)"
    )

    logits = jnp.asarray(recorded_logits("GPT-2")[1], jnp.bfloat16)
    exact = np.exp(np.asarray(logits, np.float64) - float(logits.max()))
    exact /= exact.sum()
    top = np.argsort(-exact, kind="stable")[:8]
    draws = draw_from_logits(logits, 20_000)
    shares = {name: (x[:, None] == top).mean(axis=0) for name, x in draws.items()}
    draw_shares(real, [str(token) for token in top], exact[top], shares)
    real.set(
        title="categorical: GPT-2's logits in bfloat16",
        xlabel="the eight likeliest tokens (2e4 draws)",
    )

    n, key = 2**25, jax.random.key(0)
    shares = {
        name: np.bincount(choice(key, n, (10**6,), p=jnp.full(n, 1 / n)) % 4, minlength=4) / 10**6
        for name, choice in ((OURS, jaxfix.choice), ("JAX", jax.random.choice))
    }
    draw_shares(large, list("0123"), np.full(4, 0.25), shares)
    large.set(title="choice: 2^25 equal float32 weights", xlabel="class mod 4 (1e6 draws)")

    equal.set_ylabel("share of draws")
    equal.legend()
    return figure


def draw_from_logits(logits: jax.Array, count: int) -> dict[str, np.ndarray]:
    """Draw in small batches, as JAX's sampler holds an array of draws x classes."""
    batch = 200
    keys = jax.random.split(jax.random.key(0), count // batch)

    def in_batches(categorical: Callable[..., jax.Array]) -> np.ndarray:
        return np.ravel(jax.lax.map(lambda key: categorical(key, logits, shape=(batch,)), keys))

    return {OURS: in_batches(jaxfix.categorical), "JAX": in_batches(jax.random.categorical)}


def draw_shares(
    axes: Axes, labels: list[str], exact: np.ndarray, shares: dict[str, np.ndarray]
) -> None:
    x = np.arange(len(labels))
    axes.bar(x - 0.2, shares[OURS], 0.4, color=STYLE[OURS][0], label=OURS)
    axes.bar(x + 0.2, shares["JAX"], 0.4, color=STYLE["JAX"][0], label=JAX_LABEL)
    axes.hlines(exact, x - 0.45, x + 0.45, color="black", label="true probability")
    axes.set_xticks(x, labels)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def digamma_figure() -> Figure:
    x = digamma_inputs()
    figure = Figure(figsize=(10, 6), layout="constrained")
    panels = figure.subplots(2, 1, sharex=True, sharey=True)
    for order, (axes, title) in enumerate(zip(panels, ("digamma", "grad(digamma)"), strict=True)):
        with mpmath.workdps(30):
            exact = np.array([float(mpmath.psi(order, float(value))) for value in x])
        ulp = np.spacing(np.abs(exact).astype(np.float32))
        for name, digamma in (("JAX", special.digamma), (OURS, jaxfix.digamma)):
            function = jax.vmap(jax.grad(digamma)) if order else digamma
            errors = np.abs(np.asarray(function(x), np.float64) - exact) / ulp
            draw_worst_errors(axes, x, errors, name)
        axes.set(title=title, ylabel="worst error nearby (ULP)", yscale="log", ylim=(0.1, 1e12))
        axes.grid(color="0.9")
        axes.legend(loc="upper right")
    panels[-1].set_xlabel(f"x ({len(x)} float32 values, compared with mpmath)")
    return figure


def digamma_inputs() -> np.ndarray:
    """A grid over (-20, 20), and the floats at the roots, where a relative error is largest."""
    brackets = [(1.1, 1.9), *((pole + 0.1, pole + 0.9) for pole in range(-20, 0))]
    roots = [float(mpmath.findroot(mpmath.digamma, ends, solver="anderson")) for ends in brackets]
    grid = np.concatenate([np.linspace(-20, 20, 12_001), roots]).astype(np.float32)
    return np.unique(grid[(grid > 0) | (grid != np.round(grid))])


def draw_worst_errors(axes: Axes, x: np.ndarray, errors: np.ndarray, library: str) -> None:
    starts = np.arange(0, len(x), 20)
    worst = np.maximum.reduceat(errors, starts)
    # JAX's line is the wider, so that it still shows where the two agree.
    name, width = (JAX_LABEL, 3) if library == "JAX" else (library, 1.2)
    summary = f"at most {errors.max():.2g} ULP" if errors.max() < np.inf else "not always finite"
    axes.plot(x[starts], worst, color=STYLE[library][0], lw=width, label=f"{name}: {summary}")


def draw(name: str, docs: Path) -> None:
    makers = [lambda: speed_figure(published_runs(docs)), bias_figure, digamma_figure]
    matplotlib.rcParams.update(
        {"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False}
    )
    path = docs / "figures" / f"{name}.png"
    path.parent.mkdir(exist_ok=True)
    makers[NAMES.index(name)]().savefig(path, dpi=130)
    print(f"Wrote {path}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=NAMES, help="draw one figure")
    parser.add_argument("--docs", type=Path, default=DOCS, help="the folder to read and write")
    options = parser.parse_args()
    for name in [options.only] if options.only else NAMES:
        draw(name, options.docs)


if __name__ == "__main__":
    main()
