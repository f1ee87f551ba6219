"""Running the code in docs/recipes.md, as if it had been added to the library."""

import re
from textwrap import dedent

import jinja2

from tests.support import ROOT
from wgpukernels.runtime.shaders import templates


def follow_recipe(heading, monkeypatch):
    """Install a recipe's WGSL under the path that it names, run its Python, and give that code's names."""
    page = (ROOT / "docs/recipes.md").read_text(encoding="utf-8")
    recipe = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    files = re.findall(r"^1\. [^`]*`wgsl/(\S+)`.*?```wgsl\n(.*?)```", recipe, re.DOTALL | re.MULTILINE)
    loader = jinja2.ChoiceLoader([templates._TEMPLATES.loader, jinja2.DictLoader(dict(files))])
    monkeypatch.setattr(templates._TEMPLATES, "loader", loader)
    (code,), names = re.findall(r"```python\n(.*?)```", recipe, re.DOTALL), {}
    exec(dedent(code), names)
    return names
