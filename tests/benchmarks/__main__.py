"""Print the tables of docs/benchmarks.md. Run: python -m tests.benchmarks [table ...]"""

import sys
import warnings

from tests.benchmarks.costs import costs
from tests.benchmarks.did import didlasso
from tests.benchmarks.partitioned import dask_frame
from tests.benchmarks.peers import (
    cross_fitting,
    cvlasso,
    elsewhere,
    ivlasso,
    pdslasso,
    poisson,
    rlasso,
)
from tests.benchmarks.scale import scale

ORDER = [pdslasso, elsewhere, rlasso, ivlasso, poisson, cross_fitting, didlasso, cvlasso]
ORDER += [scale, costs, dask_frame]
TABLES = {table.__name__: table for table in ORDER}

if __name__ == "__main__":  # Dask's workers import this file too.
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or TABLES:
        TABLES[name]()
