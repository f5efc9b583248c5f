"""Array aliases. Docstrings give shapes with J for joints and N for samples."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
