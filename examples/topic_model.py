"""Find topics in Python's own docstrings by variational LDA, which calls `digamma` at every step.

A document is a class or a function of the standard library, with the docstrings inside it.
"""

import argparse
import ast
import itertools
import re
import sysconfig
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import special

import jaxfix

DOCUMENT_PRIOR, TOPIC_PRIOR = 0.3, 0.05
VOCABULARY, COMMONEST_DROPPED, SHORTEST_DOCUMENT = 2000, 60, 15
SKIPPED_FOLDERS = {"site-packages", "dist-packages", "test", "tests", "idlelib", "lib2to3"}

Digamma = Callable[[Array], Array]
State = tuple[Array, Array]  # Dirichlet parameters: [documents, topics] and [words, topics].


class Corpus(NamedTuple):
    """The non-zero entries of the documents x words table of counts."""

    documents: Array
    words: Array
    counts: Array


def read_docstrings() -> Iterator[list[str]]:
    root = Path(sysconfig.get_path("stdlib"))
    definitions = (ast.ClassDef, ast.FunctionDef)
    for path in sorted([*root.glob("*.py"), *root.glob("*/*.py")]):
        if path.parent.name in SKIPPED_FOLDERS:
            continue
        for outer in ast.parse(path.read_bytes()).body:
            if isinstance(outer, definitions):
                nodes = [node for node in (outer, *outer.body) if isinstance(node, definitions)]
                text = " ".join(ast.get_docstring(node) or "" for node in nodes)
                words = re.findall(r"\b[a-z]{4,}\b", text.lower())
                if len(words) >= SHORTEST_DOCUMENT:
                    yield words


def count_words(texts: list[list[str]]) -> tuple[Corpus, list[str]]:
    spread = Counter(word for text in texts for word in dict.fromkeys(text))
    vocabulary = [word for word, _ in spread.most_common(VOCABULARY)[COMMONEST_DROPPED:]]
    index = {word: number for number, word in enumerate(vocabulary)}
    counts = Counter((d, index[w]) for d, text in enumerate(texts) for w in text if w in index)
    documents, words = jnp.asarray(np.array(list(counts)).T)
    return Corpus(documents, words, jnp.asarray(np.array(list(counts.values())))), vocabulary


def negative_kl(alpha: Array, expected_log: Array, prior: float, axis: int) -> Array:
    """Minus the KL divergence of Dirichlet(alpha) from the prior, up to a constant."""
    entries = (prior - alpha) * expected_log + special.gammaln(alpha)
    return entries.sum() - special.gammaln(alpha.sum(axis)).sum()


@partial(jax.jit, static_argnums=0)
def update(digamma: Digamma, corpus: Corpus, state: State) -> tuple[State, Array]:
    """One round of coordinate ascent. Also returns the bound per word, up to a constant."""
    mixtures, topics = state
    log_mixtures = digamma(mixtures) - digamma(mixtures.sum(axis=1, keepdims=True))
    log_topics = digamma(topics) - digamma(topics.sum(axis=0, keepdims=True))
    # Without the barrier, XLA moves exp after the lookups and computes it once per entry.
    by_document, by_word = jax.lax.optimization_barrier(
        (jnp.exp(log_mixtures), jnp.exp(log_topics))
    )
    joint = by_document[corpus.documents] * by_word[corpus.words]
    evidence = joint.sum(axis=1)
    assigned = joint * (corpus.counts / evidence)[:, None]

    bound = (corpus.counts * jnp.log(evidence)).sum()
    bound += negative_kl(mixtures, log_mixtures, DOCUMENT_PRIOR, axis=1)
    bound += negative_kl(topics, log_topics, TOPIC_PRIOR, axis=0)
    mixtures = jnp.full_like(mixtures, DOCUMENT_PRIOR).at[corpus.documents].add(assigned)
    topics = jnp.full_like(topics, TOPIC_PRIOR).at[corpus.words].add(assigned)
    return (mixtures, topics), bound / corpus.counts.sum()


def fit(
    name: str, digamma: Digamma, corpus: Corpus, state: State, rounds: int
) -> tuple[State, Array]:
    jax.block_until_ready(update(digamma, corpus, state))  # Compile before the clock starts.
    start, bounds = time.perf_counter(), []
    for done in range(1, rounds + 1):
        state, bound = update(digamma, corpus, state)
        bounds.append(float(bound))
        if done % 100 == 0 and done < rounds:
            print(f"           round {done}: bound {bound:.4f}", flush=True)
    print(
        f"{name:>9}: bound {bound:.4f} after {rounds} rounds in {time.perf_counter() - start:.2f} s"
    )
    return state, jnp.array(bounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--topics", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=400)
    parser.add_argument("--documents", type=int, help="read only this many (default: all)")
    options = parser.parse_args()

    print("Reading the standard library...", flush=True)
    texts = list(itertools.islice(read_docstrings(), options.documents))
    corpus, vocabulary = count_words(texts)
    print(f"{len(texts)} documents hold {corpus.counts.sum()} uses of {len(vocabulary)} words.")
    noise = jax.random.gamma(jax.random.key(0), 100.0, (len(vocabulary), options.topics)) / 100
    start = (jnp.ones((len(texts), options.topics)), noise)

    (_, topics), bounds = fit("jaxfix", jaxfix.digamma, corpus, start, options.rounds)
    _, jax_bounds = fit("plain JAX", special.digamma, corpus, start, options.rounds)
    for number, weights in enumerate(np.asarray(topics).T, start=1):
        print(f"{number:3}. {' '.join(vocabulary[word] for word in np.argsort(-weights)[:9])}")

    # Coordinate ascent cannot lower the bound unless the expectations, digamma's part, are wrong.
    np.testing.assert_array_less(-1e-4, np.diff(bounds))
    np.testing.assert_allclose(bounds[-1], jax_bounds[-1], atol=0.01)
    print("Checked: no round lowered the bound, and it ends where plain JAX's does.")


if __name__ == "__main__":
    main()
