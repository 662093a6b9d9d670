"""The hardware and the versions that a run's numbers belong to."""

import importlib
import os
import platform
import re
import sys
from collections.abc import Iterable
from pathlib import Path

import jax


def hardware(device: str) -> str:
    if device == "gpu":
        return str(jax.devices()[0].device_kind)
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return f"{model[1] if model else platform.machine()}, {cores} cores"


def versions(packages: Iterable[str]) -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("jax", "jaxlib", *packages):
        if version := getattr(importlib.import_module(package), "__version__", None):
            found[package] = str(version)
    return found
