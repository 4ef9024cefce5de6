"""Where a set of draws lies, and the test of whether two sets are in the same mode."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, quantiles_of

# The gap between two modes, over their joint spread. Less would cut up a wide mode, and more would join near ones.
_LEAST_SEPARATION = 1.5
# And over its standard error. With less, slow chains in one mode would differ; with more, short runs never would.
_LEAST_Z = 6
_N_BATCHES = 4  # more would be shorter than a slow chain's memory, and so understate the error


@dataclass(frozen=True)
class Centre:
    """The median of each quantity, a robust standard deviation, and the median's Monte Carlo error."""

    median: Array
    spread: Array
    error: Array

    @classmethod
    def of(cls, draws: Array) -> "Centre":
        """From `draws` (n_draws, ...) in the order sampled, whose components are numbered alike."""
        low, median, high = quantiles_of(draws, [0.16, 0.5, 0.84])
        batches = [quantiles_of(batch, [0.5])[0] for batch in np.array_split(draws, _N_BATCHES)]
        return cls(median, (high - low) / 2, np.std(batches, axis=0, ddof=1) / np.sqrt(_N_BATCHES))

    def reordered(self, order: Array) -> "Centre":
        """The same, with its first axis in this `order`."""
        return Centre(self.median[order], self.spread[order], self.error[order])


def same_mode(one: Centre, other: Centre) -> bool:
    """Whether no quantity differs by more than both its spread and its Monte Carlo error can explain."""
    gap = abs(one.median - other.median)
    wide = gap > _LEAST_SEPARATION * np.hypot(one.spread, other.spread)
    sure = gap > _LEAST_Z * np.hypot(one.error, other.error)
    return not (wide & sure).any()
