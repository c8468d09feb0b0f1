"""Public tasks with workers, executors, threads, clusters and interruptions."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
from support import ReadTrackingArray, add_noise, render_views
from threadpoolctl import threadpool_info

import lfgmm

TRUTH = render_views((2, 2), (16, 700), (-0.5, 0.5))[..., 0]
NOISY = add_noise(TRUTH, 0.03)
MISSING = np.random.default_rng(0).random(TRUTH.shape) < 0.3
TASKS = {
    "denoise": lfgmm.denoise,
    "super_resolve": lfgmm.super_resolve,
    "inpaint": lambda lf, **options: lfgmm.inpaint(lf, MISSING, **options),
    "restore": lambda lf, **options: lfgmm.restore(
        lf, lfgmm.operators.Blur(lf.shape, np.ones((2, 2))), **options
    ),
    "estimate_disparity": lfgmm.estimate_disparity,
    "refocus": lambda lf, **options: lfgmm.refocus(lf, 0.3, smooth=False, **options),
}


@pytest.mark.parametrize("name", TASKS)
def test_a_task_reads_tiles_and_is_independent_of_the_worker_count(name, tmp_path):
    expected = TASKS[name](NOISY, workers=1)
    source = ReadTrackingArray(NOISY)
    with h5py.File(tmp_path / "a.h5", "w") as file, ThreadPoolExecutor(3) as pool:
        options = (
            {"out": file.create_dataset("out", expected.shape, "f4")} if expected.ndim == 4 else {}
        )
        np.testing.assert_array_equal(
            TASKS[name](source, executor=pool, workers=3, **options), expected
        )
    assert source.max_read_size < 0.6 * NOISY.size


def test_calls_from_several_threads_agree_and_restore_the_blas_thread_count():
    lf = NOISY[..., :48]
    expected = lfgmm.denoise(lf)
    blas_info = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lfgmm.denoise, [lf] * 4):
            np.testing.assert_array_equal(result, expected)
    assert threadpool_info() == blas_info


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_leaves_no_file(tmp_path):
    lfgmm.save(tmp_path / "in.h5", np.tile(NOISY, (3, 3, 20, 1)))
    command = [sys.executable, "-m", "lfgmm", "denoise", "in.h5", "out.h5"]
    with subprocess.Popen(
        command, cwd=tmp_path, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        while not list(tmp_path.glob(".lfgmm-*/out.h5")) and process.poll() is None:
            time.sleep(0.05)
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 1
    assert [path.name for path in tmp_path.iterdir()] == ["in.h5"]


def test_a_dask_cluster_gives_the_same_result_although_a_worker_dies(run_cli):
    distributed = pytest.importorskip("distributed")
    expected = lfgmm.denoise(NOISY, 0.03)
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster) as client:
        pids = client.run(os.getpid)

        class WorkerKillingArray(ReadTrackingArray):
            def __getitem__(self, index):
                if pids and (
                    busy_workers := [w for w, tasks in client.processing().items() if tasks]
                ):
                    os.kill(pids[busy_workers[0]], signal.SIGKILL)
                    pids.clear()
                time.sleep(0.02)
                return super().__getitem__(index)

        result = lfgmm.denoise(WorkerKillingArray(NOISY), 0.03, executor=client.get_executor())
        assert not pids
        np.testing.assert_array_equal(result, expected)
        lfgmm.save("in.h5", NOISY)
        address = cluster.scheduler_address
        run_cli("denoise", "in.h5", "out.h5", "--sigma=0.03", f"--scheduler={address}")
    np.testing.assert_array_equal(lfgmm.load("out.h5"), expected)
