"""Bring reruns into an earlier run's JSON.

A later file's results replace those with the same id. One of jaxfix alone keeps the earlier peers.
"""

import argparse
from pathlib import Path

from benchmarks.results import Run


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.merge", description=__doc__)
    parser.add_argument("into", type=Path, help="the run to rewrite")
    parser.add_argument("reruns", type=Path, nargs="+")
    paths = parser.parse_args()

    run = Run.load(paths.into)
    timed_before = {result.id: set(result.us) for result in run.results}
    for path in paths.reruns:
        try:
            run.update(Run.load(path))
        except ValueError as error:
            parser.error(f"{path}: {error}")
    for result in run.results:
        if lost := timed_before.get(result.id, set()) - set(result.us):
            print(f"{result.id} no longer has a time for {', '.join(sorted(lost))}.")
    run.save(paths.into)
    print(f"Wrote {paths.into}")


if __name__ == "__main__":
    main()
