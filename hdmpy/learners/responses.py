"""What Lassos predict, in a form that can be read on any sample."""

from dataclasses import dataclass

import numpy as np

from hdmpy.arrays import Array, Index
from hdmpy.linalg.sample import Sample
from hdmpy.linalg.variables import Variables


@dataclass(frozen=True, eq=False)
class Responses:
    """Blends of the design's columns `ids`: one for each column of `mix`."""

    ids: Index
    mix: Array

    @classmethod
    def plain(cls, ids: Index) -> Responses:
        return cls(ids, np.eye(len(ids)))

    @classmethod
    def fitted(cls, coefficients: Array) -> Responses:
        """The design's columns times a matrix of coefficients on all of them."""
        used = np.flatnonzero(coefficients.any(axis=1))
        return cls(used, coefficients[used])

    def __len__(self) -> int:
        return self.mix.shape[1]

    def __getitem__(self, chosen: slice | Index) -> Responses:
        return Responses(self.ids, self.mix[:, chosen])

    def key(self, k: int) -> bytes:
        """What tells one response from any other."""
        used = self.mix[:, k].nonzero()
        return self.ids[used].tobytes() + self.mix[:, k][used].tobytes()

    def on(self, sample: Sample) -> Variables:
        return sample.blends(self.ids, self.mix)
