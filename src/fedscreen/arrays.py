"""Names for the array types in use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Words = NDArray[np.uint64]

# One row's ID, as it is kept in scratch.
KEY_RECORD = np.dtype([("digest", "<u8", 2), ("row", "<i8")])
