"""Predictions for a Dask DataFrame, partition by partition."""

from copy import deepcopy

import dask.dataframe as dd
import pandas as pd

from hdmpy.data.factors import Factors
from hdmpy.data.partitioned import lags
from hdmpy.data.prediction import Prediction
from hdmpy.data.table import Table
from hdmpy.formula.compiler import Reads
from hdmpy.formula.expressions import Code


def by_partition(prediction: Prediction, data: dd.DataFrame) -> dd.Series:
    """With lags, Dask first gathers each unit's rows, and the predictions come in that order."""
    table, names, timing = Table(dd.dispatch.make_meta(data)), set(), None
    for predictor in prediction.predictors:
        factors = Factors(table, predictor.memory, predictor.memory.context)
        terms = [*predictor.terms, *(own.term + own.slopes for own, _, _ in predictor.effects)]
        codes = [factor for term in terms for factor in term if isinstance(factor, Code)]
        for factor in [
            *predictor.memory.unrepeatable,
            *lags.reading(factors, codes, Reads.ROWS_ABOVE),
        ]:
            raise ValueError(
                f"A row's {factor} depends on the other rows, and a Dask DataFrame is read one "
                "partition at a time. Add it to the data as a column."
            )
        names |= factors.read_by(*terms)
        if lags.reading(factors, codes):
            names, timing = names | lags.time_columns(factors), predictor.memory.timing

    columns = {str(name): name for name in data.columns if str(name) in names}
    data = data[list(columns.values())]
    if timing:
        units = [column for name, column in columns.items() if name == timing.panel]
        data = data.shuffle(units) if units else data.repartition(npartitions=1)
    return data.map_partitions(_predicted, prediction, meta=(None, float))


def _predicted(frame: pd.DataFrame, prediction: Prediction) -> pd.Series:
    if not len(frame):
        return pd.Series([], frame.index, float)
    # Tasks may be threads, and pandas' indexes are not safe in them.
    return deepcopy(prediction)(frame)
