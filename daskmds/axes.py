"""The signs of a map's axes, which a decomposition leaves open."""

import numpy as np
from numpy.typing import NDArray


def oriented(axes: NDArray[np.float64]) -> NDArray[np.float64]:
    """Point each column the way of its first large loading; "largest" would flip on a tie."""
    large = np.argmax(np.abs(axes) > 0.5 * np.abs(axes).max(0), axis=0)
    return axes * np.sign(axes[large, np.arange(axes.shape[1])])
