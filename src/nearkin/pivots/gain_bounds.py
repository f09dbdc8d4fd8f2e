"""What is known of each candidate's gain while the next pivot is selected."""

import numpy as np

from nearkin.pivots.objective import Objective


class GainBounds:
    """An interval around each candidate's gain. A selected candidate's upper bound is −∞."""

    def __init__(self, objective: Objective, upper: np.ndarray) -> None:
        self.objective = objective
        self.upper = upper
        self.lower = np.zeros(len(upper))
        self.is_exact = np.zeros(len(upper), bool)

    @property
    def threshold(self) -> float:
        """A candidate whose upper bound is below this can neither win nor tie."""
        return self.objective.get_tie_threshold(self.lower.max())

    def set_exact(self, rows: np.ndarray, gains: np.ndarray) -> None:
        self.lower[rows] = self.upper[rows] = np.maximum(gains, 0)
        self.is_exact[rows] = True

    def intersect_intervals(self, rows: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> None:
        self.upper[rows] = np.clip(upper, 0, self.upper[rows])
        self.lower[rows] = np.minimum(np.maximum(self.lower[rows], lower), self.upper[rows])
