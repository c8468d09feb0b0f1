import re
import runpy
import sys

import numba
import pytest
from support import REPOSITORY_ROOT

KERNEL = """
from lfgmm.core.jit import compile_kernel

@compile_kernel()
def increment(value):
    return value + 1
"""


@pytest.mark.parametrize("is_writable", [True, False])
def test_a_kernel_is_cached_only_if_a_directory_is_writable(is_writable, tmp_path, monkeypatch):
    (tmp_path / "kernel.py").write_text(KERNEL)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    if not is_writable:  # a file in place of a directory also stops root
        (tmp_path / "__pycache__").touch()
        for name in ("HOME", "XDG_CACHE_HOME"):
            monkeypatch.setenv(name, str(tmp_path / "__pycache__"))
    assert runpy.run_path(str(tmp_path / "kernel.py"))["increment"](1) == 2
    assert bool(list(tmp_path.rglob("*.nbi"))) == is_writable


def test_a_read_only_installation_caches_its_kernels_in_our_directory(tmp_path, monkeypatch):
    (tmp_path / "kernel.py").write_text(KERNEL)
    (tmp_path / "__pycache__").touch()
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setenv("LFGMM_CACHE_DIR", str(tmp_path / "cache"))
    runpy.run_path(str(tmp_path / "kernel.py"))["increment"](1)
    assert list(tmp_path.glob("cache/kernels/*/*.nbi"))
    assert not numba.config.CACHE_DIR


@pytest.mark.parametrize("is_terminal", [True, False])
def test_compilation_is_shown_in_a_terminal(is_terminal, tmp_path, monkeypatch, capsys):
    (tmp_path / "kernel.py").write_text(KERNEL)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    increment = runpy.run_path(str(tmp_path / "kernel.py"))["increment"]
    increment(1)
    assert ("compiling increment" in capsys.readouterr().err) == is_terminal
    increment(2)
    numba.njit(lambda: 0)()  # a function of the user's
    assert capsys.readouterr().err == ""


def test_no_kernel_bypasses_the_shared_decorator():
    pattern = re.compile(r"\b(n?jit|vectorize)\([^)]*cache=True")
    sources = REPOSITORY_ROOT.glob("src/**/*.py")
    assert [path.name for path in sources if pattern.search(path.read_text("utf-8"))] == ["jit.py"]
