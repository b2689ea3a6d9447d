"""Print the tables of docs/benchmarks.md. Run: python -m tests.benchmarks [table ...]"""

import sys
import warnings

from tests.benchmarks.peers import cvlasso, ivlasso, pdslasso, rlasso
from tests.benchmarks.scale import scale
from tests.benchmarks.sweep import sweep

TABLES = {table.__name__: table for table in (pdslasso, rlasso, ivlasso, cvlasso, scale, sweep)}

warnings.simplefilter("ignore")
for name in sys.argv[1:] or TABLES:
    TABLES[name]()
