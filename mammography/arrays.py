"""Names for the kinds of array that pass between stages."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Image = NDArray[np.floating[Any]]  # float32; the stubs of NumPy lose the width in arithmetic
Mask = NDArray[np.bool_]
