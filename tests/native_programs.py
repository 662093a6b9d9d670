"""Builds a program of tests/native/ with the portable CPU kernels, and no XLA or Python."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[1]


def build(name, folder, *flags, compiler="c++", kernels=True):
    """Returns the program's path. `flags` serve both to compile and to link."""
    launcher = ["ccache"] if shutil.which("ccache") else []

    def compile_one(source):
        source = source.relative_to(ROOT)
        target = folder / f"{'_'.join(source.parts)}.o"
        options = ["-std=c++17", "-ffp-contract=off", "-I.", *flags]
        subprocess.run(
            [*launcher, compiler, *options, "-c", source, "-o", target], cwd=ROOT, check=True
        )
        return target

    sources = [*(ROOT.glob("cpu/*/*.cc") if kernels else []), ROOT / f"tests/native/{name}.cc"]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(compile_one, sources))
    subprocess.run([compiler, *flags, "-pthread", *objects, "-o", folder / name], check=True)
    return folder / name
