"""The three norms that true distances and their lower bounds are both built from."""

from typing import Any

from numba.extending import register_jitable

from nearkin.runtime.simd import select_max

L1, L2, LINF = 1, 2, 3


@register_jitable(_nrt=False, forceinline=True)
def accumulate_norm(total: Any, difference: Any, norm: int) -> Any:
    """Add one difference to a running norm, for scalars or SIMD vectors. L2 stays squared.

    It inherits its caller's `fastmath`: strict in a distance, a fused multiply-add in a bound.
    """
    if norm == L2:
        return total + difference * difference
    if norm == L1:
        return total + abs(difference)
    return select_max(total, abs(difference))
