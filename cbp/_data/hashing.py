"""64-bit hashes of rows, which are the same in any process and on any part of the data."""

import numpy as np

from cbp._data.matrix import Matrix, chunks, is_sparse
from cbp._utils.checks import Array


def mixed(bits: Array) -> Array:
    """SplitMix64's finaliser."""
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)


def _bits(values: Array) -> Array:
    """Equal numbers get equal bits, whatever their type, and zero gets none. The high bits are folded into the low."""
    bits = np.add(values, 0.0, dtype=np.float64).view(np.uint64)
    return bits ^ bits >> np.uint64(32)


def row_hashes(X: Matrix, index: Array | None = None) -> Array:
    """Of each row of X, or each in `index`."""
    salts, hashes = mixed(np.arange(1, X.shape[1] + 1, dtype=np.uint64)) | np.uint64(1), []
    for _, chunk in chunks(X, index):
        if is_sparse(chunk):
            sums = np.r_[np.uint64(0), np.cumsum(_bits(chunk.data) * salts[chunk.indices])]
            hashes.append(np.diff(sums[chunk.indptr]))
        else:
            hashes.append(np.einsum("ij,j->i", _bits(chunk), salts))
    return np.concatenate(hashes)


def distinct(values: Array) -> Array:
    """As `np.unique`, which since NumPy 2.3 uses a hash table unless it counts: far slower for many whole numbers."""
    return np.unique(values, return_counts=True)[0]
