"""The native code's includes run one way, and each back end keeps to its namespace."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCES = {
    path.relative_to(ROOT).as_posix(): path.read_text()
    for tree in ("core", "cpu", "cuda")
    for path in sorted((ROOT / tree).rglob("*"))
    if path.suffix in (".h", ".cc", ".cuh", ".cu")
}

# From the bottom up. A folder may include itself and lower layers. One that is not named here is a
# family, so families meet only in ops/.
FAMILIES = set()
BACK_END = [{"platform"}, {"collectives"}, {"rows"}, FAMILIES, {"ops"}]
LAYERS = {
    "core": [{"base"}, {"random", "remainder", "special"}, {"sampling"}, FAMILIES, {"ops"}],
    "cpu": BACK_END,
    "cuda": BACK_END,
}
NAMESPACES = {
    "core": r"jaxfix(::(?!cpu|cuda)\w+)*",
    "cpu": r"jaxfix::cpu(::\w+)*",
    "cuda": r"jaxfix::cuda(::\w+)*",
}


def _height(path):
    tree, folder = path.split("/")[:2]
    layers = LAYERS[tree]
    return next((i for i, layer in enumerate(layers) if folder in layer), layers.index(FAMILIES))


def _may_include(source, header):
    (tree, folder), (other_tree, other_folder) = source.split("/")[:2], header.split("/")[:2]
    if tree != other_tree:
        return other_tree == "core"
    return folder == other_folder or _height(header) < _height(source)


def _includes(text):
    return re.findall(r'^#include "(.+)"', text, re.MULTILINE)


def _outer_namespaces(text):
    """The namespaces opened at file scope, with None for any other braces there."""
    text = re.sub(r"^#(.*\\\n)*.*|//.*", "", text, flags=re.MULTILINE)
    depth = 0
    for match in re.finditer(r"namespace ([\w:]+) \{|[{}]", text):
        if depth == 0:
            yield match[1]
        depth += -1 if match[0] == "}" else 1


def test_every_layer_has_its_folder():
    folders = {tuple(path.split("/")[:2]) for path in SOURCES}
    named = {(tree, folder) for tree in LAYERS for folder in set().union(*LAYERS[tree])}
    assert named - folders <= {("cpu", "collectives")}


def test_includes_run_one_way():
    wrong = [
        f"{source} includes {header}"
        for source, text in SOURCES.items()
        for header in _includes(text)
        if header not in SOURCES or not _may_include(source, header)
    ]
    assert wrong == []


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("cuda/draw/a.cu", "cuda/filter/b.h"),
        ("cuda/rows/a.cu", "cuda/draw/b.h"),
        ("cuda/platform/a.h", "cuda/collectives/b.cuh"),
        ("cpu/draw/a.h", "cpu/ops/b.h"),
        ("cpu/ops/a.cc", "cuda/platform/b.h"),
        ("core/ops/a.h", "cpu/platform/b.h"),
        ("core/base/a.h", "core/random/b.h"),
    ],
)
def test_an_include_the_wrong_way_is_noticed(source, header):
    assert not _may_include(source, header)


def test_each_tree_keeps_to_its_namespace():
    wrong = [
        f"{source}: {name or 'code outside any namespace'}"
        for source, text in SOURCES.items()
        for name in _outer_namespaces(text)
        if not re.fullmatch(NAMESPACES[source.split("/")[0]], name or "")
    ]
    assert wrong == []


def test_code_outside_a_namespace_is_noticed():
    text = "#define A {\nnamespace jaxfix::cpu {\nnamespace {\n}  // }\n}\nvoid f() {}\n"
    assert list(_outer_namespaces(text)) == ["jaxfix::cpu", None]
