"""Trains a tiny language model by GRPO, through `output_logprobs`.

A prompt is a number from 0 to 3, and the reward is the share of the reply's tokens whose id leaves
that remainder by 4. The sampler keeps its top-k and top-p, and the trainer replays those kept sets.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxfix
from timing import seconds

PROMPTS, GROUP, LENGTH, WIDTH = 4, 16, 16, 32
TEMPERATURE, TOP_K, TOP_P = 0.9, 64, 0.95
CLIP, KL_WEIGHT, ENTROPY_WEIGHT, LEARNING_RATE = 0.2, 0.01, 0.01, 0.005
UPDATES_PER_ROLLOUT = 2

Model = dict[str, Array]
Scorer = Callable[..., tuple[Array, Array]]
PROMPT = np.repeat(np.arange(PROMPTS), GROUP)


class Rollout(NamedTuple):
    """Each array starts with `[replies, LENGTH]`."""

    tokens: Array
    logprobs: Array
    kept: Array
    reference_logprobs: Array
    advantages: Array


def hidden_states(model: Model, previous: Array) -> Array:
    return jnp.tanh(model["prompts"][PROMPT, None] + 0.1 * model["embedding"][previous])


def shifted(tokens: Array) -> Array:
    return jnp.pad(tokens[:, :-1], ((0, 0), (1, 0)))


@jax.jit
def roll_out(model: Model, reference: Model, key: Array) -> tuple[Rollout, Array]:
    settings: Any = {"temperature": TEMPERATURE, "top_k": TOP_K, "top_p": TOP_P, "ties": "first"}

    def step(previous: Array, key: Array) -> tuple[Array, Any]:
        logits = hidden_states(model, previous) @ model["embedding"].T
        tokens, logprobs = jaxfix.sample_logits(key, logits, **settings, return_logprob=True)
        scores, ranked = jaxfix.top_logprobs(logits, TOP_K, **settings)
        return tokens, (tokens, logprobs, jnp.where(scores > -jnp.inf, ranked, -1))

    _, steps = jax.lax.scan(step, jnp.zeros((len(PROMPT), 1), int), jax.random.split(key, LENGTH))
    tokens, logprobs, kept = (x[:, :, 0].swapaxes(0, 1) for x in steps)
    rewards = (tokens % PROMPTS == PROMPT[:, None]).mean(axis=1).reshape(PROMPTS, GROUP)
    advantages = jax.nn.standardize(rewards).reshape(-1, 1).repeat(LENGTH, axis=1)
    hidden = hidden_states(reference, shifted(tokens))
    reference_logprobs = jaxfix.output_logprobs(hidden, reference["embedding"].T, tokens)
    return Rollout(tokens, logprobs, kept, reference_logprobs, advantages), rewards.mean()


def score_with_jax(
    hidden: Array, weight: Array, tokens: Array, *, temperature: Array, among: Array
) -> tuple[Array, Array]:
    logits = hidden @ weight / temperature[..., None]
    places = jnp.where(among < 0, logits.shape[-1], among)
    listed = jnp.put_along_axis(jnp.zeros(logits.shape, bool), places, True, -1, inplace=False)
    allowed = listed | (among < 0).all(axis=-1, keepdims=True)
    logprobs = jnp.where(allowed, jax.nn.log_softmax(logits, where=allowed), 0)
    entropy = -(jnp.exp(logprobs) * logprobs).sum(axis=-1)
    return jnp.take_along_axis(logprobs, tokens[..., None], axis=-1)[..., 0], entropy


score_with_jaxfix: Any = partial(jaxfix.output_logprobs, return_entropy=True)


def loss(score: Scorer, model: Model, rollout: Rollout) -> tuple[Array, Array]:
    # One product serves two variants: the sampler's distribution, and the model's own.
    (replayed, raw), (_, entropy) = score(
        hidden_states(model, shifted(rollout.tokens))[None],
        model["embedding"].T,
        rollout.tokens[None],
        temperature=jnp.array([TEMPERATURE, 1.0])[:, None, None],
        among=jnp.stack([rollout.kept, jnp.full_like(rollout.kept, -1)]),
    )
    ratio = jnp.exp(replayed - rollout.logprobs)
    clipped = ratio.clip(1 - CLIP, 1 + CLIP)
    gain = jnp.minimum(ratio * rollout.advantages, clipped * rollout.advantages)
    drift = rollout.reference_logprobs - raw
    divergence = jnp.expm1(drift) - drift
    return (KL_WEIGHT * divergence - ENTROPY_WEIGHT * entropy - gain).mean(), ratio


@jax.jit
def descend(model: Model, gradient: Model) -> Model:
    """Each array takes a step of a fixed root mean square."""
    return jax.tree.map(
        lambda x, g: x - LEARNING_RATE * g / jnp.sqrt((g * g).mean()), model, gradient
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classes", type=int, default=16000)
    parser.add_argument("--rollouts", type=int, default=20)
    arguments = parser.parse_args()
    jax.config.update("jax_default_matmul_precision", "highest")  # For the checks at the end.

    keys = jax.random.split(jax.random.key(0), arguments.rollouts + 1)
    model = reference = {
        "prompts": jnp.eye(PROMPTS).repeat(WIDTH // PROMPTS, axis=1),
        "embedding": 0.2 * jax.random.normal(keys[0], (arguments.classes, WIDTH)),
    }
    rollout, first_reward = roll_out(model, reference, keys[1])
    programs = {}
    for name, score in (("jaxfix", score_with_jaxfix), ("plain JAX", score_with_jax)):
        gradient = jax.jit(jax.grad(partial(loss, score), has_aux=True))
        programs[name] = program = gradient.lower(model, rollout).compile()
        memory: Any = program.memory_analysis()
        peak = (
            memory.temp_size_in_bytes + memory.argument_size_in_bytes + memory.output_size_in_bytes
        )
        milliseconds = 1000 * seconds(program, model, rollout)
        print(f"{name:>9}: an update peaks at {peak / 1e6:.0f} MB, and takes {milliseconds:.0f} ms")
    (ours, ratio), (theirs, _) = (program(model, rollout) for program in programs.values())

    for number, key in enumerate(keys[1:], 1):
        rollout, reward = roll_out(model, reference, key)
        print(f"Rollout {number:2}: a mean reward of {reward:.2f}", flush=True)
        for _ in range(UPDATES_PER_ROLLOUT):
            model = descend(model, programs["jaxfix"](model, rollout)[0])

    np.testing.assert_allclose(ratio, 1, atol=1e-4)
    for name, expected in theirs.items():
        np.testing.assert_allclose(ours[name], expected, atol=1e-4 * abs(expected).max())
    if not reward > first_reward + 0.2:
        raise SystemExit(f"The reward only went from {first_reward:.2f} to {reward:.2f}.")
    print("Checked: the first ratios are 1, the gradient is plain JAX's, and the reward rose.")


if __name__ == "__main__":
    main()
