"""Prints the routes and launches that an op takes on a GPU. It needs no GPU, and no CUDA build.

Run: python -m tools.show_plan sample_logits rows=8 classes=128256 filters=top_k,top_p --device T4
"""

import argparse
from collections.abc import Sequence
from typing import Any

from jaxfix._host import Filter, Method, plans

OPS = sorted(
    name for name in dir(plans) if name.islower() and name[0] != "_" and name != "known_devices"
)


def _value(name: str, text: str) -> Any:
    if name == "filters":
        return [Filter[word.upper()] for word in text.split(",")]
    if name == "method":
        return Method[text.upper()]
    if name == "dtype":
        return text
    return text == "true" if text in ("true", "false") else int(text)


def main(arguments: Sequence[str] | None = None) -> None:
    devices = plans.known_devices()
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("op", choices=OPS)
    parser.add_argument("shape", nargs="*", metavar="name=value")
    parser.add_argument("--device", choices=devices, default="H100")
    parser.add_argument("--force", action="append", default=[], metavar="ROUTE")
    parser.add_argument("--forbid", action="append", default=[], metavar="ROUTE")
    options = parser.parse_intermixed_args(arguments)
    device = devices[options.device].overridden(options.force, options.forbid)
    try:
        pairs = (word.partition("=") for word in options.shape)
        shape = {name: _value(name, text) for name, _, text in pairs}
        print(getattr(plans, options.op)(device, **shape), end="")
    except KeyError as error:
        parser.error(f"no filter or method is called {error}")
    except (TypeError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
