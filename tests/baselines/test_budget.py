from itertools import count

import pytest

from benchmarks.baselines.budget import Round, TrainingBudget, train_within


def rounds(*fidelities, settled=True):
    """The last fidelity repeats for ever. A round's policy is its number."""
    for number in count(1):
        yield Round(number, fidelities[min(number, len(fidelities)) - 1], 10 * number, settled)


def test_the_best_round_is_kept_and_patience_ends_training():
    fitted = train_within(TrainingBudget(patience=2), rounds(0.5, 0.9, 0.7))
    assert (fitted.policy, fitted.fidelity) == (2, 0.9)
    assert (fitted.converged, fitted.rounds, fitted.steps) == (True, 4, 40)


def test_small_gains_count_as_progress_once_they_add_up():
    creeping = rounds(0.5, 0.5015, 0.503, 0.5045, 0.506)
    assert train_within(TrainingBudget(patience=2), creeping).rounds == 7


def test_a_baseline_with_nothing_left_to_gain_has_converged():
    fitted = train_within(TrainingBudget(), rounds(0.9, 0.997, 0.9995))
    assert (fitted.converged, fitted.rounds) == (True, 3)


def test_a_baseline_that_is_still_gaining_has_not_converged():
    fitted = train_within(TrainingBudget(rounds=3), rounds(0.1, 0.2, 0.3, 0.4))
    assert (fitted.converged, fitted.fidelity) == (False, 0.3)


def test_a_flat_fidelity_is_no_convergence_while_the_method_is_unsettled():
    fitted = train_within(TrainingBudget(patience=1, rounds=9), rounds(0.2, settled=False))
    assert (fitted.converged, fitted.rounds) == (False, 9)


def test_the_round_that_passes_the_time_budget_is_the_last(monkeypatch):
    clock = count(0, 40)
    monkeypatch.setattr("benchmarks.baselines.budget.time.process_time", lambda: next(clock))
    fitted = train_within(TrainingBudget(seconds=100), rounds(0.1, 0.2, 0.3, 0.4))
    assert (fitted.rounds, fitted.seconds, fitted.converged) == (3, pytest.approx(120), False)
