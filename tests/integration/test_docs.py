"""The code in the manual, the docstrings and the examples runs, and the manual's links resolve."""

import doctest
import importlib
import re
import runpy
import shlex
import shutil
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest
from PIL import Image
from support import REPOSITORY_ROOT

import lfgmm
from lfgmm.cli import main

DOCS = REPOSITORY_ROOT / "docs"
PAGES = [
    REPOSITORY_ROOT / "README.md",
    REPOSITORY_ROOT / "data" / "README.md",
    *sorted(DOCS.rglob("*.md")),
]
CODE_BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES_WITH_CODE = [page for page in PAGES if CODE_BLOCK.search(page.read_text("utf-8"))]
MODULES_WITH_DOCTESTS = [
    path for path in sorted(REPOSITORY_ROOT.glob("src/**/*.py")) if ">>>" in path.read_text("utf-8")
]


def get_test_id(path):
    return str(path.relative_to(REPOSITORY_ROOT))


def check_written_files(directory):
    """Each image and light field that the code wrote must open, and must not be constant."""
    for path in directory.iterdir():
        if path.suffix in (".png", ".jpg", ".gif", ".webp"):
            with Image.open(path) as image:
                assert np.ptp(np.asarray(image)) > 0, path.name
        elif path.is_dir() and list(path.glob("view_*.png")):
            assert np.ptp(lfgmm.load(path)) > 0, path.name
        elif path.is_file():
            assert path.stat().st_size > 0, path.name


def get_anchors(page):
    """Return the anchors of a page's headings, as GitHub and MyST derive them."""
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES_WITH_CODE, ids=get_test_id)
def test_the_code_of_a_page_runs(page, run_cli, tmp_path):
    shutil.copytree(REPOSITORY_ROOT / "data", tmp_path / "data")
    text = page.read_text("utf-8")
    namespace = {}
    for language, code in CODE_BLOCK.findall(text):
        if language == "python":
            exec(compile(code, page, "exec"), namespace)
        else:
            for line in code.splitlines():
                run_cli(*shlex.split(line, comments=True)[1:])
    check_written_files(tmp_path)
    image_directory = REPOSITORY_ROOT / "figures" / "docs"
    image_directory.mkdir(parents=True, exist_ok=True)
    for name in re.findall(r"\]\(pictures/(.*?)\)", text):
        if Path(name).exists():
            shutil.copy(name, image_directory)


@pytest.mark.parametrize("page", PAGES, ids=get_test_id)
def test_links_resolve(page):
    prose = re.sub(r"```.*?```|\$\$.*?\$\$", "", page.read_text("utf-8"), flags=re.DOTALL)
    for name, anchor in re.findall(r"\[[^][]*\]\(([\w./-]*)(?:#([\w-]+))?\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in get_anchors(target), f"{name}#{anchor}"


def test_the_api_page_and_the_reference_are_complete():
    modules = [lfgmm]
    for name in lfgmm.__all__:
        if isinstance(module := getattr(lfgmm, name), type(lfgmm)):
            modules.append(module)
    names = {name for module in modules for name in getattr(module, "__all__", [])}
    words = re.findall(r"[\w-]+", (DOCS / "api.md").read_text("utf-8"))
    assert (names | set(main.commands)) - set(words) == set()
    documented = re.findall(r"automodule:: (.*)", (DOCS / "reference.rst").read_text("utf-8"))
    assert {module.__name__ for module in modules} <= set(documented)


@pytest.mark.parametrize("path", MODULES_WITH_DOCTESTS, ids=get_test_id)
def test_docstring_examples_pass(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = ".".join(path.relative_to(REPOSITORY_ROOT / "src").with_suffix("").parts)
    assert doctest.testmod(importlib.import_module(name)).failed == 0


@pytest.mark.parametrize("script", sorted(REPOSITORY_ROOT.glob("examples/*.py")), ids=get_test_id)
def test_an_example_writes_its_result(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(script)
    assert len(list(tmp_path.iterdir())) == 1
    check_written_files(tmp_path)


def test_every_cell_of_the_tour_displays_an_image_or_a_viewer():
    notebook = nbformat.read(REPOSITORY_ROOT / "examples" / "tour.ipynb", 4)
    nbclient.execute(notebook, cwd=str(REPOSITORY_ROOT / "examples"))
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        assert {"image/png", "text/html"} & set(cell.outputs[-1].data)
