"""Cross-compiles for Arm. Linux programs run under QEMU, and macOS modules are only inspected."""

import re

import pytest

from tests.native.builds import assert_same_bits_as_baseline, built, program, run

GCC_LINUX = pytest.param("gcc-linux", marks=pytest.mark.native)
ZIG_LINUX = pytest.param("zig-linux", marks=pytest.mark.cross)
ZIG_MACOS = pytest.param("zig-macos", marks=pytest.mark.cross)

# Vector instructions that GCC does not make of these files' scalar code.
NEON = {"ops/polygamma": "fmla.2d", "ops/remainder": "frintm.2d", "filter/kept_set": "tbl.16b"}


@pytest.mark.parametrize("build", [GCC_LINUX, ZIG_LINUX])
def test_arm_gives_the_same_bits(build):
    emulator = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
    assert_same_bits_as_baseline(*emulator, program(build, "neon"), most=2**15)


@pytest.mark.parametrize("build", [GCC_LINUX, ZIG_LINUX, ZIG_MACOS])
def test_arm_gets_vector_code(build):
    objects = built(build, "cpu_neon") / "CMakeFiles/cpu_neon.dir/cpu"
    objdump = "aarch64-linux-gnu-objdump" if build == "gcc-linux" else "llvm-objdump"
    for source, instruction in NEON.items():
        code = run(objdump, "--disassemble", objects / f"{source}.cc.o")
        in_apples_syntax = re.sub(r"\tv\d+\.", ".", code)
        assert f"\t{instruction}" in in_apples_syntax, source


@pytest.mark.parametrize("build", [ZIG_LINUX, ZIG_MACOS])
def test_the_modules_link(build):
    modules = sorted(built(build, "all").glob("*.so"))
    assert [module.name.partition(".")[0] for module in modules] == ["_cpu_neon", "_host"]
    expected = "mach-o arm64" if build == "zig-macos" else "elf64-littleaarch64"
    assert all(expected in run("llvm-objdump", "-h", module) for module in modules)
