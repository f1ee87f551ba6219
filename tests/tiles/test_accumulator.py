"""Only the tile loop's accumulator may know where its sums are held, so that another can take its place."""

import re

import pytest

from tests.support import ROOT, TEMPLATES, WGSL
from wgpukernels.tiles.grouping import Grouping

LOOP = "tiles/lib/loop/"
# Registers are numbered, by a digit or by the template.
NUMBER = r"(\d|\{\{|%d)"
TILE_FIELDS = r"\b(row_quads|column_quads)\b|\btile\.(down|across|threads|cells)\b"
# Each private thing's pattern, and the files in LOOP that may name it.
PRIVATE = {
    "sums and operands": (rf"\b(sums?|peaks?){NUMBER}|\b[ab]_(even|odd|now|\{{\{{|%s)", {"registers"}),
    "finished results": (rf"\b(distance|column|column_stats){NUMBER}", {"results"}),
    "a thread's place": (r"\b(down|across|own_row|place_of)\b", {"registers", "staging", "units"}),
    "fragments": (rf"\bfragment{NUMBER}|\bsubgroup_(row|column)\b", {"units"}),
    "Dawn's spelling": (r"subgroupMatrix|subgroup_matrix_|subgroup_id", {"subgroup_matrix"}),
    "the thread grid": (rf"\b(DOWN|ACROSS)\b|{TILE_FIELDS}", {"registers", "staging"}),
    "the accumulator's parts": (rf"{LOOP}(grid|staging|unit_staging|sweep)", {"registers", "sweep", "units"}),
}


def code_of(path):
    return re.sub(r"(?s:\{#.*?#\})|(?m:(^|(?<=;))\s*//.*)", "", (WGSL / path).read_text(encoding="utf-8"))


def with_imports(paths):
    imported = {name for path in paths for name in re.findall(r'{% import "(.*?)"', code_of(path))}
    return paths if imported <= paths else with_imports(paths | imported)


# The kernels that run the loop or read its panels, with all that they import, and those that read groups.
USERS = with_imports({path for path in TEMPLATES if re.search(rf"tiles/lib/tile_loop|{LOOP}", code_of(path))})
USERS |= {"clustering/assign.wgsl", "neighbors/rescore.wgsl", "hnsw/build/batch_candidates.wgsl"}
USERS -= {"metrics/lib/formula.wgsl"}  # its `sum1` is a function's parameter


@pytest.mark.parametrize("thing", PRIVATE)
def test_only_the_accumulator_names(thing):
    pattern, owners = PRIVATE[thing]
    naming = {path for path in USERS if re.search(pattern, code_of(path))}
    assert naming == {f"{LOOP}{owner}.wgsl" for owner in owners}


@pytest.mark.parametrize("accumulator", ["registers", "units"])
def test_kernels_reach_an_accumulator_through_its_interface(accumulator):
    assert [path for path in TEMPLATES if LOOP + accumulator in code_of(path)] == ["tiles/lib/tile_loop.wgsl"]


def test_one_module_reads_the_thread_grid():
    modules = (ROOT / "wgpukernels").rglob("*.py")
    naming = [path.name for path in modules if re.search(TILE_FIELDS, path.read_text(encoding="utf-8"))]
    assert naming == ["tile_loop.py"]


@pytest.mark.parametrize("grouping", [Grouping(8, 8, 8), Grouping(4, 16, 16), Grouping(32, 1, 2)])
def test_groups_fill_whole_tiles(grouping):
    counts = [grouping.groups_in(rows) for rows in (0, 1, 64, 65)]
    assert counts == [tiles * grouping.per_tile for tiles in (0, 1, 1, 2)]
