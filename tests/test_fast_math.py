"""Fast-math deletes a NaN or an infinity that it can see. `make selftest-metal` runs the kernels under it."""

import re

import pytest

from tests.support import ROOT, TEMPLATES, WGSL

_HARMLESS = re.compile(
    r"//.*|const (INF|NAN)_BITS = .*|hidden\((INF|NAN)_BITS\)|([<>]=?|[=!]=) (vec\du\()?INF_BITS"
)
_NOT_FINITE = re.compile(r"\b(?:INF_BITS|NAN_BITS|0x[7f]f[8c]0{5}u)\b")


def visible(source: str) -> list[str]:
    return _NOT_FINITE.findall(_HARMLESS.sub("", source))


def test_no_kernel_or_formula_shows_the_compiler_nan_or_inf() -> None:
    paths = [*(WGSL / path for path in TEMPLATES), *(ROOT / "wgpukernels").rglob("*.py")]
    for path in paths:
        assert not visible(path.read_text(encoding="utf-8")), f"{path}: use nan_if, inf_if or hidden"


@pytest.mark.parametrize(
    "source",
    [
        "select(x, from_bits(NAN_BITS), bad)",
        "select(0u, INF_BITS, size >= INF_BITS)",
        "let bits = vec4u(INF_BITS);",
        "bitcast<f32>(0xff800000u)",
    ],
)
def test_a_visible_constant_is_found(source: str) -> None:
    assert len(visible(source)) == 1
