import inspect
import re

import pytest

import wgpukernels as wk
from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
MADE_BY_THE_LIBRARY = {
    "CacheInfo",
    "Clustering",
    "DensityClustering",
    "DeviceArray",
    "DeviceError",
    "DeviceInfo",
    "Factorization",
    "Filter",
    "HierarchicalClustering",
}


def call_form(name, function):
    parameters = inspect.signature(function).parameters.values()
    plain = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return f"`{name}{inspect.Signature(plain)}`".replace("'", '"')


def test_the_reference_has_every_public_name_with_its_signature():
    reference = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    for name in wk.__all__:
        assert (
            f"`{name}`" if name in MADE_BY_THE_LIBRARY else call_form(name, getattr(wk, name))
        ) in reference
    for kind in (wk.FlatIndex, wk.HNSWIndex):
        for name, method in inspect.getmembers(kind, inspect.isroutine):
            owner = kind.__name__ if name in vars(kind) else "index"
            assert name.startswith("_") or call_form(f"{owner}.{name}", method) in reference


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_named_source_files_exist(page):
    files = [
        f"/{path.relative_to(ROOT).as_posix()}"
        for top in ("wgpukernels", "tests", "bench")
        for path in (ROOT / top).rglob("*.*")
    ]
    for name in re.findall(r"`(\w[\w/]*/\w+\.(?:py|wgsl))`", page.read_text(encoding="utf-8")):
        assert page.name == "recipes.md" or any(path.endswith(f"/{name}") for path in files), name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
