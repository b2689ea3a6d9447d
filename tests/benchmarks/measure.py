"""Timing, memory, and peers that run in other processes."""

import json
import os
import subprocess
import tempfile
import time
import tracemalloc
from pathlib import Path
from unittest import mock

import numpy as np

from hdmpy.rows import local
from hdmpy.rows.local import LocalRows

HERE = Path(__file__).parent


def seconds(*jobs, budget=2.0, summary=np.median):
    """Each job's time. They take turns, so that a busy moment harms all alike."""
    times, start = [], time.perf_counter()
    while len(times) < 3 or (time.perf_counter() - start < budget and len(times) < 100):
        times.append([])
        for job in jobs:
            begun, calls = time.perf_counter(), 0
            while not calls or time.perf_counter() - begun < 0.02:
                job()
                calls += 1
            times[-1].append((time.perf_counter() - begun) / calls)
    return summary(times, axis=0)


def peak_bytes(job):
    """The most memory that the job allocates at once."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def passes(job):
    """The number of passes over the rows, once the design is built."""
    with (
        mock.patch.object(local, "is_one_block", return_value=False),
        mock.patch.object(LocalRows, "_pass", autospec=True, side_effect=LocalRows._pass) as made,
    ):
        job()
    return made.call_count


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def header(title, *cells):
    print(f"\n{title}\n")
    row(*cells)
    print("|---" * len(cells) + "|")


def pypi_hdmpy(x, y, d):
    """The estimate and time of the other hdmpy, if PYPI_HDMPY_PYTHON names its interpreter."""
    python = os.environ.get("PYPI_HDMPY_PYTHON")
    if not python:
        return np.nan, np.nan
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "data.npz"), x=x, y=y, d=d)
        # Isolated, so that PYTHONPATH cannot put our hdmpy in its place.
        output = subprocess.check_output([python, "-I", HERE / "other_hdmpy.py"], cwd=folder)
    return json.loads(output.splitlines()[-1])


def glmnet(x, y, lambdas, folds):
    """glmnet's least error, and its times to cross-validate tightly, by default, and for a path."""
    with tempfile.TemporaryDirectory() as folder:
        for name, values in {"x": x.T, "y": y, "lambda": lambdas, "fold": folds + 1}.items():
            np.asarray(values, dtype=float).tofile(Path(folder, name))
        output = subprocess.check_output(["Rscript", HERE / "glmnet.R"], cwd=folder)
    return [float(word) for word in output.split()]
