"""Integer casts for kernels. They are untyped, since in a kernel an `int` is already an int64.

`uint64(index)` spares an array access the test for a negative index. `int64(0)` is not a literal,
so a function that receives it is not compiled a second time for that one value.
"""

from typing import Any

import numpy as np

int64: Any = np.int64
uint64: Any = np.uint64
