"""Public data sets, downloaded once from their authors' repositories and checked by hash."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from hdmpy.messages import check_choice

FOLDER_VARIABLE = "HDMPY_DATA"
TIMEOUT = 30  # Seconds of silence before a download is given up.
GITHUB = "https://raw.githubusercontent.com"
HDM = f"{GITHUB}/cran/hdm/82e5d709a5887ee593f720c27076fdc571940b13/data"


@dataclass(frozen=True)
class Source:
    url: str
    sha256: str
    citation: str
    columns: str
    read: Callable[[str], pd.DataFrame]


def _r_object(path: str) -> Any:
    import rdata

    (found,) = rdata.read_rda(path).values()
    return found


def _r_frame(path: str) -> pd.DataFrame:
    frame = _r_object(path).astype(float).reset_index(drop=True)
    return frame.rename(columns=lambda name: str(name).replace(".", ""))


def _eminent_domain(element: str) -> Source:
    def read(path: str) -> pd.DataFrame:
        parts = _r_object(path)[element]
        columns = {"y": parts["y"][:, 0], "d": parts["d"][:, 0]}
        for block in "xz":
            columns |= {f"{block}{k}": values for k, values in enumerate(parts[block].T, start=1)}
        return pd.DataFrame(columns, dtype=float)

    return Source(
        f"{HDM}/EminentDomain.rda",
        "528a94febb028c9591dc225c94b13ea23f198d8ca9ca5f1521d24a7978ab00f7",
        "Belloni, Chen, Chernozhukov and Hansen (2012), Econometrica 80; from the R package hdm.",
        f"y: the outcome ({element}). d: pro-plaintiff takings decisions. x1, x2, ...: controls. "
        "z1, z2, ...: instruments from the judges' random assignment. Some columns are duplicates.",
        read,
    )


SOURCES = {
    "lottery": Source(
        f"{GITHUB}/xuyiqing/lalonde/c179a80e397178185983c272e1c1105d7ca53bf3/data/irs/lottery.RData",
        "1014702bfdf33740bdca7caeef0dba913f229082595cd3742769b302cad0b7f4",
        "Imbens, Rubin and Sacerdote (2001), American Economic Review 91; from the repository "
        "xuyiqing/lalonde.",
        "winner, bigwinner. yearlpr: yearly prize. male, agew (age), educ, workthen, tixbot "
        "(tickets), yearw (year). xearn1 to xearn6: earnings six to one years before. yearn1 to "
        "yearn7: earnings zero to six years after. xearnp*, yearnp*: whether those are positive. "
        "Money is in thousands of dollars.",
        _r_frame,
    ),
    "growth": Source(
        f"{HDM}/GrowthData.rda",
        "f6bba708918c5a12f70920411b06e8b7491524729d6161f7a6d38b251b002fa8",
        "Barro and Lee (1994), Data set for a panel of 138 countries; from the R package hdm.",
        "Outcome: growth of GDP per head. gdpsh465: its initial log level. Sixty further columns "
        "describe schooling, trade, government and population.",
        lambda path: _r_frame(path).drop(columns="intercept"),
    ),
    "prostate": Source(
        f"{GITHUB}/statalasso/lassopack/0268e8989a3581ec6be7a75ee444578f1ab966de"
        "/lassopack_v144/prostate.data",
        "65e3c8581c1a140aa4ad27d857df18e024d3ea7560f6a653417740e783daad71",
        "Stamey and others (1989), Journal of Urology 141; from Stata's lassopack.",
        "lpsa: log prostate-specific antigen. lcavol, lweight, age, lbph, svi, lcp, gleason, "
        "pgg45: clinical measures.",
        lambda path: pd.read_csv(path, sep="\t").loc[:, "lcavol":"lpsa"],
    ),
    "ajr": Source(
        f"{HDM}/AJR.rda",
        "40ab0af0fad2d153eb500bcd40ef5fe12ee906144eba96c6e503ac1589dc4b28",
        "Acemoglu, Johnson and Robinson (2001), American Economic Review 91; from the R "
        "package hdm.",
        "GDP: log income per head. Exprop: protection against expropriation. Mort, logMort: "
        "settler mortality. Latitude, Latitude2, Neo, Africa, Asia, Namer, Samer: geography.",
        _r_frame,
    ),
    "401k": Source(
        f"{HDM}/pension.rda",
        "5c279644a2cc19af43ad6e15d6f70eb7ec4868103855dc6dfbba5766a6e49970",
        "1991 Survey of Income and Program Participation; Chernozhukov and Hansen (2004), Review "
        "of Economics and Statistics 86; from the R package hdm.",
        "tw: total wealth. net_tfa: net financial assets. e401, p401: eligible for and taking "
        "part in a 401(k). age, inc, fsize, educ, marr, twoearn, db, pira, hown: household traits. "
        "i1 to i7, a1 to a5: income and age groups. The rest are assets and recodings.",
        _r_frame,
    ),
    "eminent_domain": _eminent_domain("logGDP"),
    **{
        f"eminent_domain_{end}": _eminent_domain(f"log{end.upper()}")
        for end in ("fhfa", "nm", "cs")
    },
}


def fetch(name: str) -> pd.DataFrame:
    """Load a public data set, downloading it the first time. This needs the ``data`` extra.

    Files are kept in the folder that the environment variable ``HDMPY_DATA`` names, or else in
    the user's cache folder. A file that is already there is never replaced.

    Parameters
    ----------
    name : str
        "lottery", "growth", "prostate", "ajr", "401k", or "eminent_domain", whose outcome is GDP.
        That study's house-price outcomes are "eminent_domain_fhfa", "_nm" and "_cs".

    Returns
    -------
    pandas.DataFrame
        With ``attrs["citation"]`` and ``attrs["columns"]``.

    Examples
    --------
    >>> import hdmpy
    >>> hdmpy.datasets.fetch("growth").shape
    (90, 62)
    """
    check_choice("name", name, SOURCES)
    try:
        import pooch
        import rdata  # noqa: F401
    except ImportError:
        raise ImportError("fetch needs two more packages: pip install pooch rdata") from None

    source = SOURCES[name]
    folder = Path(os.environ.get(FOLDER_VARIABLE) or pooch.os_cache("hdmpy")).expanduser()
    path = folder / source.url.rsplit("/", 1)[1]
    if not path.exists():
        _download(name, source, path)
    elif not path.is_file() or pooch.file_hash(str(path)) != source.sha256:
        # pooch would replace it, and it may be the user's own.
        raise ValueError(
            f"{path} is not the {name} data as published: it is corrupt, or another file of the "
            f"same name. It was left as it is. Move it away, and {source.url} will be downloaded."
        )
    data = source.read(str(path))
    data.attrs = {"citation": source.citation, "columns": source.columns}
    return data


def _download(name: str, source: Source, path: Path) -> None:
    import pooch

    library = pooch.create(
        path.parent,
        base_url="",
        registry={path.name: f"sha256:{source.sha256}"},
        urls={path.name: source.url},
        retry_if_failed=2,
    )
    advice = (
        f"Download {source.url} and save it as {path}, or set {FOLDER_VARIABLE} to a folder that "
        "holds it."
    )
    try:
        library.fetch(path.name, downloader=pooch.HTTPDownloader(timeout=TIMEOUT))
    except OSError as error:
        raise ConnectionError(f"Could not download the {name} data. {advice}") from error
    except ValueError as error:
        raise ValueError(
            f"The download of the {name} data was corrupt or the wrong file, such as a network's "
            f"login page, and was discarded. {advice}"
        ) from error
