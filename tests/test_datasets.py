"""The public data sets, from a cache folder and never from the network."""

import io
import os
import time
from pathlib import Path

import pandas as pd
import pytest
import requests

import hdmpy
from tests import reference

FILES = {
    "lottery": ("hdm", "lottery.csv"),
    "growth": ("hdm", "growth.csv"),
    "ajr": ("hdm", "ajr.csv"),
    "401k": ("hdm", "pension.csv.gz"),
    "eminent_domain": ("hdm", "eminent_gdp.csv"),
    "eminent_domain_fhfa": ("hdm", "eminent_fhfa.csv"),
    "eminent_domain_nm": ("hdm", "eminent_nm.csv.gz"),
    "eminent_domain_cs": ("hdm", "eminent_cs.csv"),
    "prostate": ("stata", "prostate.csv"),
}


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    def refuse(*arguments, **keywords):
        raise requests.ConnectionError

    monkeypatch.setattr(requests, "get", refuse)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)


@pytest.mark.public_data
@pytest.mark.parametrize("name", FILES)
def test_fetch_equals_what_r_and_stata_read(name):
    data = hdmpy.datasets.fetch(name)
    expected = reference.load(*FILES[name])[data.columns]
    pd.testing.assert_frame_equal(data, expected, check_dtype=False, rtol=1e-6)
    assert data.attrs["citation"] and data.attrs["columns"]


def test_offline_it_says_what_to_download_and_where(tmp_path, monkeypatch):
    monkeypatch.setenv("HDMPY_DATA", str(tmp_path))
    with pytest.raises(ConnectionError, match=f"https://.*AJR.rda.*{tmp_path / 'AJR.rda'}"):
        hdmpy.datasets.fetch("ajr")


def serving(content, calls, failures=0):
    def get(url, **keywords):
        calls.append(keywords)
        if len(calls) <= failures:
            raise requests.ConnectionError
        response = requests.Response()
        response.status_code, response.raw = 200, io.BytesIO(content)
        return response

    return get


def test_a_file_of_the_same_name_is_never_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("HDMPY_DATA", str(tmp_path))
    monkeypatch.setattr(requests, "get", serving(b"anything", calls := []))
    (tmp_path / "AJR.rda").write_text("my own")
    with pytest.raises(ValueError, match="corrupt, or another file"):
        hdmpy.datasets.fetch("ajr")
    assert (tmp_path / "AJR.rda").read_text() == "my own" and not calls


def test_a_wrong_download_is_named_and_discarded(tmp_path, monkeypatch):
    monkeypatch.setenv("HDMPY_DATA", str(tmp_path))
    monkeypatch.setattr(requests, "get", serving(b"<html>Log in</html>", []))
    with pytest.raises(ValueError, match="corrupt or the wrong file"):
        hdmpy.datasets.fetch("ajr")
    assert not list(tmp_path.iterdir())


@pytest.mark.public_data
def test_a_download_is_retried_and_cannot_hang(tmp_path, monkeypatch):
    published = Path(os.environ["HDMPY_DATA"], "AJR.rda").read_bytes()
    monkeypatch.setenv("HDMPY_DATA", str(tmp_path / "new"))
    monkeypatch.setattr(requests, "get", serving(published, calls := [], failures=1))
    assert len(hdmpy.datasets.fetch("ajr")) == 64
    assert len(calls) == 2 and all(call["timeout"] for call in calls)
