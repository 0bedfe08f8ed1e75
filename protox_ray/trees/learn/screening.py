"""A quick tree on single columns, for telling which of very many sets of features is best."""

import numpy as np
from numba import njit

# A leaf has at least this many rows, so that no feature wins by singling out a few.
LEAST_ROWS = 5


@njit(cache=True, fastmath=True, error_model="numpy")
def screen(
    columns: np.ndarray, orders: np.ndarray, targets: np.ndarray, depth: int
) -> tuple[np.ndarray, np.ndarray]:
    """Grow a regression tree level by level, on columns that were sorted once.

    Args:
        columns: (features, rows).
        orders: (features, fitted), the first rows as each column sorts them. The rest are held out.
        targets: (rows, k).

    Returns:
        What it leaves of the targets (rows, k), and what the splits on each column gain.
    """
    fitted, width, nodes = orders.shape[1], targets.shape[1], 2**depth
    left, node, gains = targets.copy(), np.zeros(len(targets), np.uint64), np.zeros(len(columns))
    for level in range(depth + 1):
        sums, sizes = np.zeros((nodes, width)), np.zeros(nodes)
        for row in range(fitted):
            sizes[node[row]] += 1
            for k in range(width):
                sums[node[row], k] += left[row, k]
        for row in range(len(left)):
            for k in range(width):
                left[row, k] -= sums[node[row], k] / sizes[node[row]]
        best, read, cut = np.full(nodes, 1e-9), np.full(nodes, -1), np.zeros(nodes)
        for column in range(len(columns) if level < depth else 0):
            sums[:], counts, last = 0, np.zeros(nodes), np.zeros(nodes)
            for row in orders[column]:
                at, value, squares = node[row], columns[column, row], 0.0
                for k in range(width):
                    squares += sums[at, k] * sums[at, k]
                    sums[at, k] += left[row, k]
                under, over = counts[at], sizes[at] - counts[at]
                is_better = squares * sizes[at] > best[at] * under * over
                if is_better and value > last[at] and min(under, over) >= LEAST_ROWS:
                    best[at], read[at] = squares * sizes[at] / (under * over), column
                    cut[at] = (last[at] + value) / 2
                counts[at], last[at] = under + 1, value
        for at in np.flatnonzero(read >= 0):
            gains[read[at]] += best[at]
        for row, at in enumerate(node):
            node[row] = 2 * at + (read[at] >= 0 and columns[read[at], row] > cut[at])
    return left, gains
