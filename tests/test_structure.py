"""The rules of docs/architecture.md that a program can check."""

import ast
import re
from importlib.util import resolve_name

import pytest
from jinja2 import meta

from tests.support import KERNELS, ROOT, TEMPLATES, WGSL
from wgpukernels.index.codecs.table import CODECS
from wgpukernels.runtime.shaders import templates

LAYERS = [
    *(
        "version",
        "pickling",
        "runtime",
        "inputs",
        "metrics",
        "tiles",
        "selection",
        "sparse",
        "reduction",
        "distance",
    ),
    *(
        "factorization",
        "neighbors",
        "index",
        "hnsw",
        "graph",
        "clustering",
        "manifold",
        "loading",
        "user_kernel",
        "diagnostics",
        "integrations",
        "accel",
    ),
]
# What an integration may import, besides the public names.
OPEN_TO_INTEGRATIONS = ("pickling", "inputs", "metrics", "integrations")
ALSO_OPEN_TO = {"sklearn": ("manifold",), "faiss": ("hnsw", "clustering"), "dask": ("index",)}
MODULES = {
    path.relative_to(ROOT).with_suffix("").parts: ast.parse(path.read_text(encoding="utf-8"))
    for path in (ROOT / "wgpukernels").rglob("*.py")
}


def imports(module):
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.ImportFrom):
            yield resolve_name("." * node.level + (node.module or ""), ".".join(module[:-1])).split(".")
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_imports_run_one_way():
    for module in MODULES:
        if len(module) == 2 and module[1] not in LAYERS:
            continue
        for top, *rest in imports(module):
            assert top not in ("wgpu", "wgpudawn") or module[1:3] == ("runtime", "backend"), module
            if top == "wgpukernels" and rest:
                if module[1] == "integrations":
                    assert rest[0] in OPEN_TO_INTEGRATIONS + ALSO_OPEN_TO.get(module[2], ()), module
                assert LAYERS.index(rest[0]) <= LAYERS.index(module[1]), (module, rest)


@pytest.mark.parametrize(
    ("attributes", "owners"),
    [
        (
            {"has_trailer", "is_verbatim", "is_truth", "rotation", "history"},
            ("index/codecs/", "inputs/chunk", "metrics/formula"),
        ),
        ({"epoch"}, ("runtime/", "hnsw/build/growth")),
    ],
)
def test_only_its_owner_reads_a_detail(attributes, owners):
    for module, tree in MODULES.items():
        read = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
        assert "/".join(module[1:]).startswith(owners) or not read & attributes, module


def test_only_the_codec_table_names_a_storage_type():
    others = set(CODECS) - {"float32"}
    for module, tree in MODULES.items():
        named = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
        assert module[1:] == ("index", "codecs", "table") or not named & others, module


def test_no_alias_makes_a_zero_value():
    """naga's HLSL would define that function once for each of the type's names, which does not compile."""
    sources = "".join((WGSL / path).read_text(encoding="utf-8") for path in TEMPLATES)
    aliases = set(re.findall(r"alias (\w+)", sources))
    assert aliases and not aliases & set(re.findall(r"(\w+)\(\)", re.sub("//.*", "", sources)))


def test_the_functions_of_a_term_do_not_branch():
    """`&&` is a branch, and SwiftShader's compiler takes exponential memory for a chain of them."""
    for path in (WGSL / "lib/float.wgsl", *WGSL.glob("metrics/lib/*.wgsl")):
        assert not re.search(r"&&|\|\|", path.read_text(encoding="utf-8")), path.name


@pytest.mark.parametrize("path", TEMPLATES)
def test_templates_are_explicit(path):
    source = (WGSL / path).read_text(encoding="utf-8")
    assert not re.search(r"@binding|with context|is defined", source)
    # The launcher renders params.wgsl as it does a kernel.
    if path not in (*KERNELS, "lib/params.wgsl"):
        tree = templates._TEMPLATES.parse(source)
        imported = set(re.findall(r"{% import .* as (\w+) %}", source))
        assert meta.find_undeclared_variables(tree) <= imported
