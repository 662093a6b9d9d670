"""The libraries that are timed: finding them, handing them JAX's arrays and waiting for them."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

NAME_OF_PACKAGE = {
    "jaxfix": "jaxfix",
    "jax": "JAX",
    "torch": "PyTorch",
    "cupy": "CuPy",
    "cupyx": "CuPy",
    "flashinfer": "FlashInfer",
    "grain": "Grain",
    "numpy": "NumPy/SciPy",
    "scipy": "NumPy/SciPy",
}
PEER_PACKAGES = {
    "cpu": ("torch", "numpy", "scipy", "grain"),
    "gpu": ("torch", "cupy", "cupyx", "flashinfer"),
}


@dataclass(frozen=True)
class Library:
    name: str
    share: Callable[[jax.Array], Any]  # Views a JAX array as one of the library's, with no copy.
    wait: Callable[[Any], object]  # Returns once a result is computed.


def package_of(module: str) -> str:
    return module.partition(".")[0]


def load(device: str, peers: str) -> dict[str, Library]:
    """Return the libraries to time, by package. A broken peer is reported and left out."""
    packages = ["jaxfix"] if peers == "none" else ["jaxfix", "jax"]
    libraries = {
        package: Library(NAME_OF_PACKAGE[package], lambda x: x, jax.block_until_ready)
        for package in packages
    }
    for package in PEER_PACKAGES[device] if peers == "all" else ():
        if importlib.util.find_spec(package) is None:
            print(f"{package} is not installed, so it is not timed.", file=sys.stderr)
            continue
        try:
            libraries[package] = _load_peer(package, device)
        except Exception as error:
            print(f"{package} is installed but cannot be timed: {error}", file=sys.stderr)
    return libraries


def _load_peer(package: str, device: str) -> Library:
    name = NAME_OF_PACKAGE[package]
    importlib.import_module(package)
    if name in ("NumPy/SciPy", "Grain"):
        return Library(name, np.asarray, lambda _: None)
    if name == "CuPy":
        cupy = importlib.import_module("cupy")
        return Library(name, cupy.from_dlpack, lambda _: cupy.cuda.runtime.deviceSynchronize())
    torch = importlib.import_module("torch")
    if device == "cpu":
        return Library(name, torch.from_dlpack, lambda _: None)
    torch.cuda.init()
    return Library(name, torch.from_dlpack, lambda _: torch.cuda.synchronize())
