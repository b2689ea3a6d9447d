"""Settings for the tests and the docstring examples alike."""

import gc
import os

# Workers share the cores, and plots need no screen.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("DASK_SCHEDULER", "synchronous")
os.environ.setdefault("MPLBACKEND", "Agg")

import pytest

REFERENCE = os.environ.get("HDMPY_REFERENCE")
if REFERENCE:
    os.environ["HDMPY_DATA"] = os.path.join(REFERENCE, "originals")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Count a skipped test as failed.")


def pytest_collection_finish():
    """The libraries' objects stay to the end, so the garbage collector need not visit them."""
    gc.freeze()


def pytest_runtest_setup(item):
    needs_data = item.get_closest_marker("public_data") or item.name.endswith("public.fetch")
    if needs_data and not REFERENCE:
        pytest.skip("HDMPY_REFERENCE does not name the reference data")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"Skipped: {report.longrepr}"
    return report
