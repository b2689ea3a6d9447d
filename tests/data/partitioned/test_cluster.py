"""Fits on a cluster of two processes."""

import os
import signal
import time

import dask.dataframe as dd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

from hdmpy.data.partitioned.partitions import Partitions
from tests.helpers import CALLS, simulate

OPTIONS = {"x": "x0 + x1 + lag(x2) + g", "end": " | t", "cluster": "k", "time": "t", "panel": "id"}


def before_pass(number, action, monkeypatch):
    """Act just before one of the passes. Returns the list of those that were begun."""
    run, begun = Partitions.sum, []

    def interrupted(partitions, tasks):
        begun.append(len(begun) + 1)
        if begun[-1] == number:
            action()
        return run(partitions, tasks)

    monkeypatch.setattr(Partitions, "sum", interrupted)
    return begun


def tasks_left(client):
    """Dask lets go of its tasks in the background."""
    deadline = time.monotonic() + 20
    while client.cluster.scheduler.tasks and time.monotonic() < deadline:
        time.sleep(0.05)
    return len(client.cluster.scheduler.tasks)


def test_a_worker_may_die_and_nothing_stays_held(tmp_path, monkeypatch):
    data = simulate().sample(frac=1, random_state=0, ignore_index=True)
    dd.from_pandas(data, npartitions=9).to_parquet(tmp_path)
    frame, expected = dd.read_parquet(tmp_path), CALLS["pdslasso"](data, **OPTIONS)
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **addresses) as cluster,
        Client(cluster) as client,
    ):
        processes = client.run(os.getpid)

        def kill():
            held = client.has_what()
            busiest = max(held, key=lambda worker: len(held[worker]))
            assert held[busiest]
            os.kill(processes[busiest], signal.SIGKILL)

        with monkeypatch.context() as patch:
            begun = before_pass(15, kill, patch)
            fit = CALLS["pdslasso"](frame, **OPTIONS)
        assert len(begun) > 20 and set(client.run(os.getpid).values()) != set(processes.values())
        assert_allclose(fit.tidy(), expected.tidy(), 1e-8)
        assert not tasks_left(client)
        assert_allclose(fit.resid.compute(), expected.resid, 1e-8)

        def interrupt():
            assert cluster.scheduler.tasks
            raise KeyboardInterrupt

        # The tracebacks stay alive, as a notebook's do.
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as interrupted:
            before_pass(8, interrupt, patch)
            CALLS["pdslasso"](frame, end=" | t")
        with pytest.raises(ValueError, match="infinite or undefined") as failed:
            CALLS["pdslasso"](frame, "scale(x2) + np.log(x0)")
        assert interrupted.tb and failed.tb and not tasks_left(client)
