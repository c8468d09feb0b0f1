import os

import pytest
from click.testing import CliRunner
from hypothesis import settings

from lfgmm.cli import main

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
# Only the tests of the foundation model download and run it. Subprocesses inherit this.
os.environ["LFGMM_DEPTH_MODEL"] = "cnn"


def pytest_addoption(parser):
    parser.addoption(
        "--light-field",
        action="append",
        default=[],
        metavar="PATH",
        help="Report the papers' figures on this light field, instead of a rendered one.",
    )


@pytest.fixture(autouse=True, scope="session")
def isolate_disk_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("LFGMM_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def run_cli(tmp_path, monkeypatch):
    """Run a command in an empty directory, check its exit code and return its output."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, expect_failure=False):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert (result.exit_code != 0) == expect_failure, result.output
        return result.output

    return invoke
