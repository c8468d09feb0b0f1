"""Tasks leave nothing in the home directory, and open no connection."""

import os
import subprocess
import sys

import pytest

from lfgmm.networks import hub

PROGRAM = """
import sys
import numpy as np

def refuse_network(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo", "socket.sendto"), event

sys.addaudithook(refuse_network)
import lfgmm

lfgmm.dnb.estimate_depth(np.random.default_rng(0).random((32, 32, 3)), model="cnn")
assert "onnxruntime" in sys.modules
"""
# Exits instead of importing ONNX Runtime, unless its telemetry is off.
IMPORT_GUARD = """
import os, sys

class Guard:
    def find_spec(self, name, path=None, target=None):
        if name == "onnxruntime" and os.environ.get("ORT_DISABLE_TELEMETRY") != "1":
            os._exit(3)

sys.meta_path.insert(0, Guard())
"""


def test_running_a_network_leaves_a_fresh_home_empty(tmp_path):
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("ORT_", "XDG_"))}
    command = [sys.executable, "-c", IMPORT_GUARD + PROGRAM]
    subprocess.run(command, env=environment | {"HOME": str(tmp_path)}, check=True)
    assert not list(tmp_path.iterdir())


def test_download_is_pinned_goes_to_our_cache_and_happens_once(tmp_path, monkeypatch):
    huggingface_hub = pytest.importorskip("huggingface_hub")
    downloads = []

    def download(name, revision, cache_dir, local_files_only=False, **options):
        if local_files_only and not downloads:
            raise FileNotFoundError
        if not local_files_only:
            downloads.append((len(revision), cache_dir))
            (tmp_path / "config.json").touch()
            (tmp_path / "model.safetensors").touch()
        return str(tmp_path)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setenv("LFGMM_CACHE_DIR", str(tmp_path))
    for _ in range(2):
        assert hub._fetch_model("facebook/dinov2-small") == str(tmp_path)
    assert downloads == [(40, tmp_path / "models")]
