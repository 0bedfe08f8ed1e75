"""A table's rows come out by episode and step, however the file has them."""

import numpy as np
import pandas as pd
import pytest

from protox_ray import ProtoxError

ROW = np.arange(24)
STEPS = pd.DataFrame({"episode": ROW // 8, "x": ROW, "action": ROW % 2})
CLOCKS = {
    "step": ROW % 8,
    "frame_index": ROW % 8,
    "steps": ROW % 8,
    "iteration": ROW % 8,
    "time (s)": ROW % 8 / 4,
    "timestamp": pd.Timestamp("2026-01-01") + pd.to_timedelta(ROW * 7, "h"),
}
ORDERS = {"newest first": ROW[::-1], "shuffled": np.random.default_rng(0).permutation(ROW)}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("clock", CLOCKS)
def test_a_column_of_steps_or_time_orders_each_episode(load, clock, order):
    table = STEPS.assign(**{clock: CLOCKS[clock]}).iloc[ORDERS[order]]
    data = load(table.to_csv(index=False))
    assert data.observation.ravel().tolist() == table.x.iloc[data.row].tolist() == ROW.tolist()
    assert data.episode.tolist() == STEPS.episode.tolist()


def test_interleaved_episodes_keep_the_order_of_their_rows(load):
    data = load("episode,x,action\n10,1,0\n2,2,0\n10,3,1\n2,4,1")
    assert data.observation.ravel().tolist() == [2, 4, 1, 3]


def test_dates_with_the_day_first_order_the_rows_only_if_that_shows(load):
    def backwards(first_day):
        days = [f"{first_day + step:02}/01/2026" for step in ROW % 8]
        return load(STEPS.assign(date=days)[::-1].to_csv(index=False))

    assert backwards(9).observation.ravel().tolist() == ROW.tolist()
    assert "taken in the file's order" in backwards(2).cautions[-1]


def test_an_hour_of_the_day_that_passes_midnight_orders_nothing(load):
    assert load(STEPS.assign(time=(ROW % 8 + 20) % 24).to_csv(index=False)).row is None


@pytest.mark.parametrize("clock", [{"step": ROW}, {"timestamp": CLOCKS["timestamp"]}])
def test_flags_end_episodes_once_the_rows_are_in_order(load, clock):
    table = STEPS.drop(columns="episode").assign(done=ROW % 8 == 7, **clock)
    data = load(table[::-1].to_csv(index=False))
    assert data.observation.ravel().tolist() == ROW.tolist()
    assert data.episode.tolist() == STEPS.episode.tolist()


def test_steps_that_start_again_mark_episodes(load):
    table = STEPS.drop(columns="episode").assign(step=ROW % 8)
    assert load(table.to_csv(index=False)).episode.tolist() == STEPS.episode.tolist()
    with pytest.raises(ProtoxError, match="nothing numbers its episodes"):
        load(table[::-1].to_csv(index=False))


def test_two_runs_under_one_number_are_refused(load):
    text = STEPS.assign(step=ROW % 4).to_csv(index=False)
    with pytest.raises(ProtoxError, match=r"an episode has 0 twice.*leave_out=\[step\]"):
        load(text)
    assert load(text, leave_out="step").row is None
