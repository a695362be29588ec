"""The reference distribution of an estimate over its standard error."""

from typing import NamedTuple

import numpy as np
from scipy import special

from glmengine.numerics import Array


class Reference(NamedTuple):
    """Student's t, or the normal when `df` is None."""

    df: float | None

    def p_values(self, statistics: Array) -> Array:
        tail = -np.abs(statistics)
        return np.asarray(2 * (special.ndtr(tail) if self.df is None else special.stdtr(self.df, tail)))

    def critical(self, confidence_level: float) -> float:
        tail = (1 - confidence_level) / 2
        return -float(special.ndtri(tail) if self.df is None else special.stdtrit(self.df, tail))
