"""Time the PyPI project that shares our name. It runs in an environment of its own."""

import json
import time

import numpy as np

import hdmpy

data, times = dict(np.load("data.npz")), []
while len(times) < 3 and sum(times) < 10:
    start = time.perf_counter()
    fit = hdmpy.rlassoEffect(**data, method="double selection")
    times.append(time.perf_counter() - start)
print(json.dumps([float(np.ravel(fit["alpha"])[0]), np.median(times)]))
