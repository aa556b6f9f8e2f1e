"""The code in the README and the manual runs, and so do the examples in docstrings."""

import doctest
import inspect
import re
import runpy
from pathlib import Path

import pytest
import torch

import sksets

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    p
    for p in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if BLOCK.search(p.read_text("utf-8"))
]
MODULES = [sksets, *filter(inspect.ismodule, (getattr(sksets, name) for name in sksets.__all__))]
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in MODULES
    for name in module.__all__
    if callable(getattr(module, name))
}


def skip_if_it_cannot_export(code):
    if "export_onnx(" in code and torch.__version__ < "2.7":
        pytest.skip("the exporter needs torch 2.7")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.filterwarnings("error::UserWarning")
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    """In this process, since a new one would spend most of its time on imports."""
    skip_if_it_cannot_export(page.read_text("utf-8"))
    script = tmp_path / "page.py"
    script.write_text("\n".join(BLOCK.findall(page.read_text("utf-8"))), "utf-8")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_an_example_that_runs(name):
    skip_if_it_cannot_export(PUBLIC[name].__doc__)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    for example in doctest.DocTestFinder().find(PUBLIC[name], name, module=False, globs={}):
        runner.run(example)
    assert runner.tries and not runner.failures
