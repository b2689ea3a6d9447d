"""The public data sets, from a cache folder and never from the network."""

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


@pytest.mark.public_data
@pytest.mark.parametrize("name", FILES)
def test_fetch_equals_what_r_and_stata_read(name):
    data = hdmpy.datasets.fetch(name)
    expected = reference.load(*FILES[name])[data.columns]
    pd.testing.assert_frame_equal(data, expected, check_dtype=False, rtol=1e-6)
    assert data.attrs["citation"] and data.attrs["columns"]


def test_offline_it_says_what_to_download_and_where(tmp_path, monkeypatch):
    monkeypatch.setenv("HDMPY_DATA", str(tmp_path))
    (tmp_path / "AJR.rda").write_text("damaged")
    for name, file in (("growth", "GrowthData.rda"), ("ajr", "AJR.rda")):
        with pytest.raises(ConnectionError, match=f"https://.*{file}.*{tmp_path / file}"):
            hdmpy.datasets.fetch(name)
