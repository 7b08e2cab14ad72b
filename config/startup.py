"""Tuning for a process that is Soffit's own."""

import atexit
import gc
import os


def tune_process() -> None:
    """Call it before numpy is imported."""
    # At Python's default, a third of the time of importing goes in looking for garbage.
    gc.set_threshold(100_000, 5, 5)
    atexit.register(gc.freeze)  # Nor need it be looked for on the way out.
    # Soffit keeps the cores busy with several images. These pools would only spin beside it.
    for name in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(name, "1")
