"""Configuration of the Sphinx site, which `make docs` builds."""

from importlib.metadata import version as get_version
from types import ModuleType

import lfgmm

project = "lfgmm"
author = "The lfgmm developers"
project_copyright = author
release = get_version("lfgmm")

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_click"]
html_theme = "furo"
smartquotes = False  # it would turn the dashes of --option into one
default_role = "literal"  # docstrings write `name` for parameters and functions
autodoc_typehints = "none"  # the docstrings state types and shapes
autodoc_member_order = "bysource"
napoleon_use_ivar = True
napoleon_use_rtype = False
myst_enable_extensions = ["dollarmath"]
myst_fence_as_directive = ["math"]
myst_heading_anchors = 4
# The pages also link to source directories. tests/integration/test_docs.py checks all links.
suppress_warnings = ["myst.xref_missing"]


def import_lazy_names(module: ModuleType) -> None:
    """Bind the names that a package imports on first use, because autodoc omits them otherwise."""
    for name in getattr(module, "__all__", []):
        member = getattr(module, name)
        setattr(module, name, member)
        if isinstance(member, ModuleType):
            import_lazy_names(member)


def format_examples(app, context, lines: list[str]) -> None:
    """Render the examples in a command's epilog as a code block."""
    commands = [line.strip("| ") for line in lines if "lfgmm " in line]
    lines[:] = [".. rubric:: Examples", "", ".. code-block:: sh", ""]
    lines += [*(f"   {command}" for command in commands), ""]


def setup(app) -> None:
    """Register the hooks."""
    import_lazy_names(lfgmm)
    app.connect("sphinx-click-process-epilog", format_examples)
