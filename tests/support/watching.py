"""Waits for what other processes do."""

import time

import psutil


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return bool(condition())


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def survivors(pids):
    """Those that have not ended within a few seconds. They are ended now."""
    eventually(lambda: not any(map(is_running, pids)), seconds=15)
    left = [pid for pid in pids if is_running(pid)]
    for pid in left:
        psutil.Process(pid).kill()
    return left
