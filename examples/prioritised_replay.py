"""Solve a slippery maze by Q-learning with prioritised replay, from a `WeightTable` in `lax.scan`.

Each step stores new moves in a buffer, replays one from each equal share of the priorities' total,
and sets those anew. That favours rare outcomes, and importance weights from `probability` undo the
bias. Value iteration gives the exact answer.
"""

import argparse
import time
from functools import partial
from typing import Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from matplotlib.figure import Figure

import jaxfix

MAZE = np.array(  # Reaching G earns 1, and a pit (o) costs 1. Either ends the walk.
    [
        list(row)
        for row in (
            "....#....G",
            ".##.#.##.o",
            ".#..o.#...",
            ".#.##.#.#.",
            "...#....#.",
            ".o...#o...",
        )
    ]
)
DIRECTIONS = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])
TURNS, TURN_ODDS = np.array([0, 1, -1]), np.array([0.8, 0.1, 0.1])  # A move may slip sideways.
DISCOUNT = 0.95
SLOTS, NEW_MOVES, BATCH, BLOCK = 2**20, 64, 256, 256
STEPS_A_CALL = 500

STARTS = np.flatnonzero(MAZE == ".")
REWARDS = ((MAZE == "G") * 1.0 - (MAZE == "o")).ravel()


class SumTree(NamedTuple):
    """Plain JAX's fastest table: a tree of two levels, with the methods of `WeightTable`."""

    weights: Array
    sums: Array

    def set(self, indices: Array, values: Array) -> Self:
        weights, blocks = self.weights.at[indices].set(values), indices // BLOCK
        sums = self.sums.at[blocks].set(weights.reshape(-1, BLOCK)[blocks].sum(axis=1))
        return type(self)(weights, sums)

    def sample(self, key: Array, num_samples: int, *, method: Literal["stratified"]) -> Array:
        strata = jnp.arange(1, num_samples + 1) - jax.random.uniform(key, (num_samples,))
        ends = jnp.cumsum(self.sums)
        points = strata / num_samples * ends[-1]
        blocks = jnp.searchsorted(ends, points)
        within = jnp.clip(1 - (ends[blocks] - points) / self.sums[blocks], 1e-7, 1)
        ends = jnp.cumsum(self.weights.reshape(-1, BLOCK)[blocks], axis=1)
        return blocks * BLOCK + (ends < within[:, None] * ends[:, -1:]).sum(axis=1)

    def probability(self, indices: Array) -> Array:
        return self.weights[indices] / self.sums.sum()


Table = jaxfix.WeightTable | SumTree


class Learner(NamedTuple):
    q: Array  # [cells, actions]. It stays 0 where a walk ends.
    moves: Array  # [SLOTS, 3]: a cell, an action and the cell that they led to.
    priorities: Table  # An empty slot has weight 0, so it is never drawn.


def outcomes() -> np.ndarray:
    """The cell after each cell, action and turn. A wall or an edge stops the move."""
    cells = np.argwhere(np.ones_like(MAZE, bool))[:, None, None]
    ahead = cells + DIRECTIONS[(np.arange(4)[:, None] + TURNS) % 4]
    walls = np.pad(MAZE == "#", 1, constant_values=True)[ahead[..., 0] + 1, ahead[..., 1] + 1]
    return np.where(walls[..., None], cells, ahead) @ (MAZE.shape[1], 1)


def exact_q() -> np.ndarray:
    q, after = np.zeros((MAZE.size, 4)), outcomes()[STARTS]
    for _ in range(500):
        q[STARTS] = (REWARDS + DISCOUNT * q.max(axis=1))[after] @ TURN_ODDS
    return q


def explore(key: Array) -> Array:
    cell_key, action_key, turn_key = jax.random.split(key, 3)
    cells = jax.random.choice(cell_key, STARTS, (NEW_MOVES,))
    actions = jax.random.randint(action_key, (NEW_MOVES,), 0, 4)
    turns = jax.random.choice(turn_key, len(TURNS), (NEW_MOVES,), p=TURN_ODDS)
    return jnp.stack([cells, actions, jnp.asarray(outcomes())[cells, actions, turns]], axis=1)


def surprise(q: Array, moves: Array) -> Array:
    cells, actions, after = moves.T
    return jnp.asarray(REWARDS)[after] + DISCOUNT * q[after].max(axis=1) - q[cells, actions]


def priority(surprises: Array) -> Array:
    return (jnp.abs(surprises) + 0.01) ** 0.6


@partial(jax.jit, donate_argnums=0)
def train(learner: Learner, steps: Array, correction: float) -> Learner:
    """A `correction` of 1 applies the importance weights in full, and 0 leaves them out."""

    def step(learner: Learner, number: Array) -> tuple[Learner, None]:
        q, moves, priorities = learner
        explore_key, replay_key = jax.random.split(jax.random.fold_in(jax.random.key(0), number))
        new, slots = explore(explore_key), (number * NEW_MOVES + jnp.arange(NEW_MOVES)) % SLOTS
        moves, priorities = (
            moves.at[slots].set(new),
            priorities.set(slots, priority(surprise(q, new))),
        )

        slots = priorities.sample(replay_key, BATCH, method="stratified")
        importance = priorities.probability(slots) ** -correction
        batch, rate = moves[slots], 0.05 / (1 + number / 400) * importance / importance.mean()
        q = q.at[batch[:, 0], batch[:, 1]].add(rate * surprise(q, batch))
        # These priorities depend on `probability`'s result, so XLA need not keep the old table.
        return Learner(q, moves, priorities.set(slots, priority(surprise(q, batch)))), None

    return jax.lax.scan(step, learner, steps)[0]


def learn(name: str, empty: Table, calls: int, correction: float) -> tuple[Learner, list[float]]:
    """Also returns the root mean square error of the action values after each call."""
    learner = Learner(jnp.zeros((MAZE.size, 4)), jnp.zeros((SLOTS, 3), int), empty)
    steps = np.arange(calls * STEPS_A_CALL).reshape(calls, -1)
    run = train.lower(learner, steps[0], correction).compile()
    exact, errors, start = exact_q(), [], time.perf_counter()
    for numbers in steps:
        learner = run(learner, numbers, correction)
        errors.append(np.sqrt(np.mean((np.asarray(learner.q) - exact)[STARTS] ** 2)))
        print(
            f"\r{name:>21}: error {errors[-1]:.4f} after {numbers[-1] + 1} steps",
            end="",
            flush=True,
        )
    print(f", {(time.perf_counter() - start) / steps.size * 1e6:.0f} us each")
    return learner, errors


def plot(q: np.ndarray, errors: dict[str, list[float]], path: str) -> None:
    figure = Figure(figsize=(11, 4), layout="constrained")
    maze, curves = figure.subplots(1, 2, width_ratios=(5, 4))
    values = np.ma.masked_where(MAZE == "#", (q.max(axis=1) + REWARDS).reshape(MAZE.shape))
    figure.colorbar(maze.imshow(values, cmap="RdYlGn", vmin=-1, vmax=1), shrink=0.8)
    for (row, column), mark in np.ndenumerate(MAZE):
        arrow = "↑→↓←"[q[row * MAZE.shape[1] + column].argmax()]
        label = {".": arrow, "G": "goal", "o": "pit", "#": ""}[mark]
        maze.text(column, row, label, ha="center", va="center")
    maze.set(title="Learned values and moves", xticks=[], yticks=[], facecolor="dimgray")
    for name, curve in errors.items():
        curves.semilogy(STEPS_A_CALL * np.arange(1, len(curve) + 1), curve, label=name)
    curves.set(title="Error of the action values", xlabel="step", ylabel="root mean square")
    curves.legend()
    figure.savefig(path)
    print(f"Saved {path}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=20, help=f"of {STEPS_A_CALL} steps each")
    parser.add_argument("--plot", default="prioritised_replay.png", help="where to save the plot")
    options = parser.parse_args()
    if options.calls < 4:
        parser.error("--calls must be 4 or more, for the values to settle")
    print(f"Replaying {BATCH} moves a step from a buffer of {SLOTS}...", flush=True)

    learners, errors = {}, {}
    for name, empty, correction in (
        ("jaxfix", jaxfix.WeightTable(jnp.zeros(SLOTS)), 1.0),
        ("plain JAX", SumTree(jnp.zeros(SLOTS), jnp.zeros(SLOTS // BLOCK)), 1.0),
        ("no importance weights", jaxfix.WeightTable(jnp.zeros(SLOTS)), 0.0),
    ):
        learners[name], errors[name] = learn(name, empty, options.calls, correction)

    q, _, table = learners["jaxfix"]
    tolerance = 1 / np.sqrt(options.calls * STEPS_A_CALL)
    np.testing.assert_array_less(errors["jaxfix"][-1], tolerance)
    print(f"Checked: the action values are within {tolerance:.2g} of the exact ones.")
    jax.tree.map(np.testing.assert_array_equal, table, jaxfix.WeightTable(table.weights))
    print("Checked: the table's sums have not drifted from those of a fresh table.")
    plot(np.asarray(q), errors, options.plot)


if __name__ == "__main__":
    main()
