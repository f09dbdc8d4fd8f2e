"""A class and a function as a user would define them. The frozen pickles name this module."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Reading:
    hour: float


def compute_clock_distance(a, b):
    difference = abs(a.hour - b.hour)
    return min(difference, 24 - difference)
