"""Overwrite an output of every format while injecting faults, and print the outcomes as JSON.

SIGINT, SIGTERM and ENOSPC occur before each file-system call in turn, through an audit hook. The
effect of SIGKILL at that call is a snapshot of the directory, since no clean-up code would run.
Short writes come from a limit on the file size. This is a separate program because an audit hook
cannot be removed, and because a failed write can crash the HDF5 library.
"""

import errno
import itertools
import json
import os
import resource
import shutil
import signal
import sys
import threading
from pathlib import Path

import numpy as np

import lfgmm
from lfgmm.cli.errors import exit_on_sigterm
from lfgmm.io import registry
from lfgmm.visualization import animate, encoding

MATLAB_HEADER_SIZE = 116  # bytes of text, with a time stamp
FILE_SYSTEM_EVENTS = {"open", "os.rename", "os.mkdir", "os.rmdir", "os.remove", "os.chmod"}


class FaultInjector:
    """An audit hook that calls `action` before the file-system call at index `position`."""

    def __init__(self):
        self.arm(None, None)
        sys.addaudithook(self.handle_event)

    def arm(self, action, position):
        self.action = action
        self.position = position
        self.counter = itertools.count()
        self.has_fired = False

    def handle_event(self, event, arguments):
        is_counted = self.action and event in FILE_SYSTEM_EVENTS
        is_counted = is_counted and not str(arguments[0]).startswith(("/proc/", "/sys/"))
        if is_counted and next(self.counter) == self.position:
            self.has_fired = True
            self.action()


def raise_disk_full():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def send_signal(number):
    signal.pthread_kill(threading.main_thread().ident, number)


def create_value(file_format, seed):
    lf = np.random.default_rng(seed).integers(0, 256, (1, 3, 32, 32, 3), np.uint8)
    if file_format.name == "PLY":
        return lfgmm.compute_point_cloud(lf, np.zeros((32, 32), np.float32))
    return lf[0, 0] if file_format.name == "PFM" else lf


def save_views_as_frames(path, lf, overwrite, icc_profile):
    """Encode an animation without rendering it, which would dominate the run time."""
    encoding.write_frames(path, list(lf[0]), overwrite, icc_profile)


def read_content(path):
    if path.is_dir():
        return lfgmm.load(path).tobytes()
    return path.read_bytes()[MATLAB_HEADER_SIZE if path.suffix == ".mat" else 0 :]


def try_save(path, value):
    """Return whether `save` returns normally."""
    try:
        with exit_on_sigterm():
            lfgmm.save(path, value, overwrite=True)
    except OSError, KeyboardInterrupt, SystemExit:
        return False
    return True


def inject_faults(directory, file_format, injector):
    path = directory / "live" / f"output{''.join(file_format.suffixes[:1])}"
    snapshot = directory / "snapshot" / path.name
    old_value = create_value(file_format, 0)
    new_value = create_value(file_format, 1)
    lfgmm.save(path, new_value)
    labels = {read_content(path): "new"}
    size = max(file.stat().st_size for file in directory.rglob("*") if file.is_file())
    lfgmm.save(path, old_value, overwrite=True)
    labels[read_content(path)] = "old"

    def describe_outcome(fault, output, is_success):
        content = labels.get(read_content(output), "damaged")
        if content != "old" or output.is_dir():
            lfgmm.save(output, old_value, overwrite=True)
        is_recovered = labels.get(read_content(output)) == "old"
        return dict(fault=fault, content=content, is_success=is_success, is_recovered=is_recovered)

    actions = {
        "SIGKILL": lambda: shutil.copytree(path.parent, snapshot.parent),
        "SIGTERM": lambda: send_signal(signal.SIGTERM),
        "SIGINT": lambda: send_signal(signal.SIGINT),
        "ENOSPC": raise_disk_full,
    }
    if file_format.name not in ("directory", "HDF5"):  # all single files share one commit step
        actions = {"ENOSPC": raise_disk_full}
    for fault, action in actions.items():
        for position in itertools.count():
            injector.arm(action, position)
            is_success = try_save(path, new_value)
            has_fired = injector.has_fired
            injector.arm(None, None)
            yield describe_outcome(fault, path, is_success)
            if not has_fired:
                break
            if fault == "SIGKILL":
                yield describe_outcome(fault, snapshot, False)
                shutil.rmtree(snapshot.parent)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for max_size in (0, 100, size // 2, size - 500, size - 20, size - 1, 10**7):
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_size, limits[1]))
        is_success = try_save(path, new_value)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        yield describe_outcome("short write", path, is_success)


if __name__ == "__main__":
    sys.dont_write_bytecode = True
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    os.fsync = lambda descriptor: None  # slow, and without effect unless the machine fails
    animate.save_animation = save_views_as_frames
    injector = FaultInjector()
    outcomes = {
        each.name: list(inject_faults(Path(sys.argv[1], each.name), each, injector))
        for each in registry.FORMATS
        if each.suffixes or each is registry.DIRECTORY
    }
    encoding._write_h264 = encoding._write_vp9  # the encoder without the extra
    outcomes["video"] += inject_faults(Path(sys.argv[1], "VP9"), registry.VIDEO, injector)
    print(json.dumps(outcomes))
