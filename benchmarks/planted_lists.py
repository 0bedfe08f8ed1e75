"""Planted controllers whose worlds show a list of objects, with its rows in a random order."""

from collections.abc import Callable

import numpy as np
from gymnasium import spaces

from benchmarks.planted import Planted, first


def nearest(rows, passes, keys, otherwise):
    """The row that passes with the least key."""
    return rows[passes][keys[passes].argmin()] if passes.any() else np.array(otherwise)


def listed(rule: Callable, reads: set[int | str], leaves: int, draw: Callable) -> Planted:
    """`reads` has the columns that the rule takes from its rows, and other features by name."""
    shapes = {key: np.shape(part) for key, part in draw(np.random.default_rng(0)).items()}
    space = spaces.Dict({key: spaces.Box(-np.inf, np.inf, shape) for key, shape in shapes.items()})
    return Planted(rule, reads, leaves, 0, space=space, draw=draw)


def traffic(rng):
    """Presence, x, y and speed. The driver's row is first, and the others are counted from it."""
    lane, cars = rng.integers(3), np.ones((8, 4))
    cars[:, 1:] = rng.uniform([-60, 0, -8], [100, 3, 4], (8, 3))
    cars[:, 2] = 4 * (cars[:, 2] // 1 - lane)
    cars[0] = 1, 500 * rng.random(), 4 * lane, rng.uniform(20, 30)
    cars[rng.integers(4, 9) :] = 0
    return {"cars": cars}


def overtake(cars):
    _, x, y, _ = cars[1:].T
    own, left = (nearest(cars[1:], (x > 0) & (y == lane), x, [0, 999])[1] for lane in (0, -4))
    return first(own > 30, left > 45)


def field(rng):
    """The ship and the rocks have their own x and y, in two parts."""
    return {"rocks": rng.uniform(0, 10, (6, 2)), "ship": rng.uniform(1, 9, 2)}


def dodge(rocks, ship):
    squares = np.square(rocks - ship).sum(axis=1)
    return first(squares.min() > 5, rocks[squares.argmin(), 0] > ship[0])


def battle(rng):
    """Alive, health and bearing. The dead keep their numbers."""
    enemies = rng.uniform([0, 0, -3], [1, 100, 3], (5, 3))
    enemies[:, 0] = enemies[:, 0] < 0.7
    return {"ammunition": rng.uniform(0, 20, 1), "enemies": enemies}


def finish_off(ammunition, enemies):
    _, health, bearing = nearest(enemies, enemies[:, 0] == 1, enemies[:, 1], [0, 999, 0])
    return first(ammunition[0] < 3, health > 40, bearing > 0.5)


def crowd(rng):
    """The x, y and speed of people in no lanes, with −99 for padding."""
    people = rng.uniform([-3, -2, -1], [6, 2, 1], (10, 3))
    people[rng.random(10) < 0.25] = -99
    return {"people": people}


def give_way(people):
    x, y, _ = people.T
    gap, _, speed = nearest(people, (x > 0) & (abs(y) < 0.7), x, [99, 0, 0])
    return int(gap + 1.5 * speed < 2)


def race(rng):
    """Distance run and pace. The runner's own row is the last, and is like any other."""
    return {"runners": rng.uniform([0, 3], [100, 6], (6, 2)) + np.array([400 * rng.random(), 0])}


def hold_off(runners):
    others = runners[:-1] - runners[-1]
    lead, pace = nearest(others, others[:, 0] < 0, -others[:, 0], [-999, 0])
    return int(lead > -15 and pace > 0)


def orchard(rng):
    """The x and y from the picker, and which of four kinds it is."""
    return {"things": np.c_[rng.normal(0, 3, (12, 2)), rng.integers(4, size=12)]}


def pick(things):
    x, y, _ = nearest(things, things[:, 2] == 2, np.square(things[:, :2]).sum(axis=1), [0, 0, 0])
    return first(y > 1, x > 0.5)


def board(rng):
    return {"cells": rng.integers(3, size=(4, 4))}


def machines(rng):
    """Heat, load and wear. Each row is one and the same machine."""
    return {"machines": rng.normal([60, 0.5, 10], [10, 0.2, 3], (4, 3))}


LISTS = {
    "eight cars": listed(overtake, {1}, 3, traffic),
    "rocks": listed(dodge, {"distance", 0}, 3, field),
    "weakest enemy": listed(finish_off, {"ammunition", 1, 2}, 4, battle),
    "crowd": listed(give_way, {0, 2}, 2, crowd),
    "runners": listed(hold_off, {0, 1}, 3, race),
    "orchard": listed(pick, {0, 1}, 3, orchard),
    # These two are no lists, and must not be taken for any.
    "board": listed(
        lambda cells: first(cells[1, 1] > 1, cells[2, 3] < 1),
        {"cells[1][1]", "cells[2][3]"},
        3,
        board,
    ),
    "machines": listed(
        lambda machines: first(machines[2, 0] > 65, machines[1, 2] > 11),
        {"machines[2][0]", "machines[1][2]"},
        3,
        machines,
    ),
}
