"""Where EM's steps are heading. The loop keeps a jump only if the objective does not fall."""

from collections import deque

import numpy as np

from ..arrays import Array

_REMEMBERED = 6


class Extrapolator:
    """Proposes jumps from the steps of one run. Each kind's longest jump grows while its jumps succeed."""

    def __init__(self) -> None:
        self.ends: deque[Array] = deque(maxlen=_REMEMBERED)
        self.steps: deque[Array] = deque(maxlen=_REMEMBERED)
        self.longest, self.length = {"secant": 4.0, "squarem": 4.0}, 0.0

    def remember(self, start: Array, end: Array) -> None:
        """Take note of one plain step."""
        self.ends.append(end)
        self.steps.append(end - start)

    def squarem(self) -> Array | None:
        """Varadhan and Roland's (2008) jump along the last two steps, which must be consecutive."""
        step, bend = self.steps[-2], self.steps[-1] - self.steps[-2]
        self.length = length = min(np.sqrt(step @ step / (bend @ bend + 1e-300)), self.longest["squarem"])
        return self.ends[-2] + (2 * length - 1) * step + length**2 * bend if length > 1.2 else None

    def secant(self) -> Array | None:
        """Anderson's jump to where a linear fit of the recent steps vanishes.

        It follows several slow directions at once, where SQUAREM follows one.
        """
        if len(self.steps) < 4:
            return None
        ends, steps = np.array(self.ends), np.array(self.steps)
        if not np.isfinite(steps).all():
            return None
        shares = np.linalg.lstsq((steps[1:] - steps[:-1]).T, steps[-1], rcond=1e-8)[0]
        jump = (ends[:-1] - ends[1:]).T @ shares
        wanted = np.sqrt(jump @ jump / (steps[-1] @ steps[-1] + 1e-300)) + 1e-300
        self.length = min(wanted, self.longest["secant"])
        # Steps also vanish at a saddle, but EM moves away from one, so never jump against it.
        return ends[-1] + jump * np.copysign(self.length / wanted, jump @ steps[-1])

    def learn(self, kind: str, kept: bool) -> None:
        """Take note of how the last jump fared."""
        if not kept:
            self.longest[kind] = max(self.length / 4, 2.0)
        elif self.length == self.longest[kind]:
            self.longest[kind] *= 4
