"""Print the tables of docs/benchmarks.md. Run: python -m tests.benchmarks [table ...]"""

import sys
import warnings

from tests.benchmarks.costs import costs
from tests.benchmarks.peers import cross_fitting, cvlasso, elsewhere, ivlasso, pdslasso, rlasso
from tests.benchmarks.scale import scale

ORDER = pdslasso, elsewhere, rlasso, ivlasso, cross_fitting, cvlasso, scale, costs
TABLES = {table.__name__: table for table in ORDER}

warnings.simplefilter("ignore")
for name in sys.argv[1:] or TABLES:
    TABLES[name]()
