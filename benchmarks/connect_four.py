"""A Connect Four player that is written by rule, and a view of what it looks at."""

import numpy as np

FROM_THE_MIDDLE = (3, 2, 4, 1, 5, 0, 6)
LINES = ((0, 1), (1, 0), (1, 1), (1, -1))


def _makes_four(own: np.ndarray, row: int, column: int) -> bool:
    def run(down: int, across: int) -> int:
        y, x, length = row + down, column + across, 0
        while 0 <= y < 6 and 0 <= x < 7 and own[y, x]:
            y, x, length = y + down, x + across, length + 1
        return length

    return row >= 0 and any(run(dy, dx) + run(-dy, -dx) >= 3 for dy, dx in LINES)


def threats(seen: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """For each column, whether a piece there makes four for me, and for the other side."""
    board = seen["observation"]
    free_rows = 5 - board.sum(axis=(0, 2))
    return {
        name: np.array([_makes_four(board[..., side], r, c) for c, r in enumerate(free_rows)])
        for side, name in enumerate(("wins", "blocks"))
    }


def play(seen: dict[str, np.ndarray]) -> int:
    """Win, or else block, or else take the open column that is nearest the middle."""
    wishes = (*threats(seen).values(), seen["action_mask"])
    return next(column for wish in wishes for column in FROM_THE_MIDDLE if wish[column])
