"""A default model's predictions for dates after those of training."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cbp
from cbp._model.prediction import term_predictor

pd = pytest.importorskip("pandas")

DAYS = pd.date_range("2021-01-01", periods=500)


def noise(seed=0):
    return np.random.default_rng(seed).normal(size=len(DAYS))


@pytest.fixture(scope="module")
def walk():
    y = 100 + (0.3 + noise()).cumsum()
    y[140:150] += np.arange(10)  # a last slope that must not go on
    y[150:] += 9
    return cbp.train(DAYS[:150], y[:150], effort=0.3, threads=1), y


def test_a_walk_goes_on_from_its_last_level_at_its_long_slope(walk):
    model, y = walk
    start, end = model.predict(DAYS[[149, 219]])
    assert abs(start - y[149]) < 3
    assert_allclose((end - start) / 70, np.polyfit(np.arange(150), y[:150], 1)[0], rtol=0.35)


def test_networks_without_bins_see_the_last_date_and_no_day_of_the_month():
    y = 100 + 10 * np.sin(np.arange(240) / 20) + 0.01 * noise()[:240]
    state = cbp.train(DAYS[:240], y, effort=0.5, threads=1)._state
    smooth = [one for one in state.components if one.config.hidden and one.config.scale != "bins"]
    assert smooth
    rows = state.widened(DAYS[239::7].to_numpy("M8[s]").astype(float)[:, None])
    for one in smooth:
        assert one.linear
        corrections = term_predictor(one.terms[0], "regression").outputs(rows)
        assert_allclose(corrections, corrections[0, 0], atol=1e-4)


def test_the_jacobian_and_the_exports_hold_the_date_too(walk, tmp_path):
    model, later = walk[0], DAYS[[160, 300]] + pd.Timedelta(hours=12)
    after, before = (model.predict(later + pd.Timedelta(hours=hours)) for hours in (6, -6))
    assert_allclose(model.jacobian(later)[:, 0, 0], (after - before) / 43_200, rtol=1e-2)
    model.save(tmp_path / "model")
    assert_allclose(cbp.load(tmp_path / "model").predict(later), model.predict(later), rtol=1e-12)
    runtime = pytest.importorskip("onnxruntime")
    model.to_onnx(tmp_path / "model.onnx")
    session = runtime.InferenceSession(tmp_path / "model.onnx")
    assert_allclose(
        session.run(None, {session.get_inputs()[0].name: model.encode(later)})[0], model.outputs(later), 1e-4
    )


def test_init_learns_the_shape_of_later_dates(walk):
    model, y = walk
    bend = y[149] + 0.5 * np.abs(np.arange(150) - 75) - 37.5
    y = np.r_[y[:150], bend]
    assert cbp.train(DAYS[:300], y, init=model, threads=1).score(DAYS[150:300], bend) > 0.8


def test_a_payday_is_forecast():
    y = 100 + 0.1 * np.arange(500) + 5 * (DAYS.day_of_week >= 5) + 20 * (DAYS.day == 25) + noise()
    model = cbp.train(DAYS[:400], y[:400], effort=0.3, threads=1)
    before, on, after = model.predict(pd.date_range("2022-05-24", periods=3))
    assert_allclose([on - before, on - after], 20, atol=4)


@pytest.mark.parametrize(
    ("effect", "expected"),
    [
        (0.5 * (DAYS.day == 25), False),
        (2.5 * (DAYS.day == 25), True),
        (100 * (np.arange(500) == 40), False),
        (noise(1).cumsum() + 30 * (DAYS.day_of_week == 0), False),
    ],
    ids=["faint spike", "spike", "one wild day", "walk"],
)
def test_the_day_of_the_month_is_a_category_only_for_a_spike(effect, expected):
    model = cbp.train(DAYS, np.asarray(noise() + effect), hidden=2, epochs=1)
    assert ((0, "monthday") in model._state.schema.cycles) == expected


def test_intervals_widen_as_a_walk_does_and_not_for_a_line(walk):
    low, high = walk[0].predict_interval(DAYS[[199]])
    assert 0.7 < (high - low)[0] / (2 * 1.645 * np.sqrt(50 * (1 + 50 / 150))) < 2.5
    line = cbp.train(DAYS[:150], 0.3 * np.arange(150) + noise()[:150], effort=0.3, threads=1)
    assert line._predictor.wander(line.encode(DAYS[[199]])) < 1
    assert not walk[0]._predictor.wander(line.encode(DAYS[:150])).any()
