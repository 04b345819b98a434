"""Running sums that start again in each run of an array."""

from functools import cached_property

import numpy as np

from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.groups import ranges

_FEW = 32


class Runs:
    """Consecutive runs of the last axis. Each is summed alone, so that a large one costs its neighbours no accuracy."""

    def __init__(self, sizes: Ints) -> None:
        self.sizes, self.ends = sizes, np.cumsum(sizes)
        self.starts = self.ends - sizes

    def forward(self, values: Floats) -> Floats:
        """Each value plus the earlier ones of its run."""
        return self._sums(values, 1)

    def backward(self, values: Floats) -> Floats:
        """Each value plus the later ones of its run."""
        return self._sums(values, -1)

    def _sums(self, values: Floats, step: int) -> Floats:
        sums = np.empty(values.shape)
        if len(self.sizes) <= _FEW:
            for run in map(slice, self.starts.tolist(), self.ends.tolist()):
                np.cumsum(values[..., run][..., ::step], axis=-1, out=sums[..., run][..., ::step])
            return sums
        for shape, sources, targets in self._tables:
            table = np.zeros((*values.shape[:-1], *shape))
            flat = table.reshape(*values.shape[:-1], -1)
            flat[..., targets] = values[..., sources]
            np.cumsum(table[..., ::step], axis=-1, out=table[..., ::step])
            sums[..., sources] = flat[..., targets]
        return sums

    @cached_property
    def _tables(self) -> list[tuple[tuple[int, int], Ints, Ints]]:
        """Runs of like length are the rows of one table: its shape, their places in the array, and those in it."""
        classes, tables = np.frexp(self.sizes)[1], []
        for each in np.unique(classes[self.sizes > 0]):
            sizes, starts = self.sizes[classes == each], self.starts[classes == each]
            width = int(sizes.max())
            tables.append(((len(sizes), width), ranges(starts, sizes), ranges(np.arange(len(sizes)) * width, sizes)))
        return tables
