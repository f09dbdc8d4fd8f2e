"""Run one search beside its peers: check that the results agree, then compare the times."""

from collections.abc import Callable
from dataclasses import dataclass, field

from benchmarks.common.timing import measure_best_time

HEADER = ["work", "nearkin", "fastest peer", "times faster", "other peers", "build times"]

ROUND_COUNT = 3

# A peer is timed again only if it is faster than this, and within twice the fastest peer's time.
MAX_REPEATED_SECONDS = 3.0


@dataclass
class Comparison:
    """`ours` and each of `peers` do the same work. `agree(ours, theirs)` compares the results."""

    work: str
    ours: Callable
    peers: dict[str, Callable]
    agree: Callable
    #: Seconds that building took, for "nearkin" and for each peer that builds something.
    builds: dict[str, float] = field(default_factory=dict)
    note: str = ""
    #: Times are shown divided by this, such as the number of single queries in one call of `ours`.
    call_count: int = 1


def format_seconds(seconds):
    unit, factor = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{seconds * factor:.3g}'):g} {unit}"


def run_comparison(comparison):
    """Return the comparison's table row. The sides alternate, so that load affects them alike."""
    our_result = comparison.ours()
    peer_seconds = {}
    for name, peer in comparison.peers.items():
        peer_seconds[name], peer_result = measure_best_time(peer, repeats=1)
        if not comparison.agree(our_result, peer_result):
            raise SystemExit(f"{comparison.work}: {name} gives a different result")
    our_seconds = float("inf")
    for _ in range(ROUND_COUNT):
        our_seconds = min(our_seconds, measure_best_time(comparison.ours, repeats=1)[0])
        for name, peer in comparison.peers.items():
            if peer_seconds[name] < min(MAX_REPEATED_SECONDS, 2 * min(peer_seconds.values())):
                peer_seconds[name] = min(peer_seconds[name], measure_best_time(peer, repeats=1)[0])
    fastest, *others = (
        f"{name} {format_seconds(peer_seconds[name] / comparison.call_count)}"
        for name in sorted(peer_seconds, key=peer_seconds.get)
    )
    return [
        comparison.work + (f" ({comparison.note})" if comparison.note else ""),
        format_seconds(our_seconds / comparison.call_count),
        fastest,
        f"**{min(peer_seconds.values()) / our_seconds:.1f}**",
        "; ".join(others),
        "; ".join(f"{name} {format_seconds(s)}" for name, s in comparison.builds.items()),
    ]
