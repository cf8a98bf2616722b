"""Dates, times of day and durations are read alike from any source, and their cycles and trends are learned."""

import datetime
import io
import json
import pickle
import zoneinfo

import model_files
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cbp
from cbp._data.cycles import PARTS, Cycles
from cbp._data.schema import column_stats

pd, pl, pa = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))
pytestmark = pytest.mark.filterwarnings("error::cbp.DataWarning")

# Before 1970, and on either side of a change of the clocks.
TEXTS = ["1969-12-31T23:59:58", "2024-03-31T01:30:00", None, "2024-03-31T03:30:00", "2025-07-04T12:00:01"]
SECONDS = [-2, 1711848600, np.nan, 1711855800, 1751630401]
NAIVE = [text and datetime.datetime.fromisoformat(text) for text in TEXTS]
ZONED = [time and time.replace(tzinfo=zoneinfo.ZoneInfo("Europe/Berlin")) for time in NAIVE]
DAYS = [time and time.date() for time in NAIVE]
CLOCKS = [time and time.time() for time in NAIVE]
SPANS = [
    datetime.timedelta(1, 7200),
    datetime.timedelta(0, 90.5),
    None,
    datetime.timedelta(-1, 30),
    datetime.timedelta(3),
]
CELLS = {
    "naive": (NAIVE, "date", SECONDS),
    "zoned": (ZONED, "date", SECONDS),
    "text": (TEXTS, "date", SECONDS),
    "zoned text": ([time and f" {time}" for time in ZONED], "date", SECONDS),
    "UTC text": ([text and f"{text}.000Z" for text in TEXTS], "date", SECONDS),
    "days": (DAYS, "date", np.floor(np.divide(SECONDS, 86400)) * 86400),
    "days as text": ([day and str(day) for day in DAYS], "date", np.floor(np.divide(SECONDS, 86400)) * 86400),
    "year first": (["1970/01/02", "1970/02/01 00:01:00"], "date", [86400, 31 * 86400 + 60]),
    "months": (["1970-02", "1971-01"], "date", [31 * 86400, 365 * 86400]),
    "clocks": (CLOCKS, "time", np.mod(SECONDS, 86400)),
    "clocks as text": (["9:05", "23:59:58", None], "time", [32700, 86398, np.nan]),
    "durations": (SPANS, "duration", [93600, 90.5, np.nan, -86370, 259200]),
    "ISO durations": (["P1DT2H", "PT1M30.5S", "-P3D"], "duration", [93600, 90.5, -259200]),
    "pandas durations": (["1 days 02:00:00", "-1 days +00:00:30", "3 days"], "duration", [93600, -86370, 259200]),
    "Python durations": ([span and str(span) for span in SPANS], "duration", [93600, 90.5, np.nan, -86370, 259200]),
}
LIBRARIES = {
    "pandas": pd.DataFrame,
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas on Arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": lambda columns: pl.from_arrow(pa.table(columns)),  # older releases would turn zoned cells into UTC
    "Arrow": pa.table,
    "mapping": dict,
    "records": lambda columns: [{"t": cell} for cell in columns["t"]],
}


def read(X):
    schema = column_stats(X).schema()
    return schema, schema.read(X)[:, 0]


def fit(X, y=None, **options):
    y = np.sin(np.arange(len(X))) if y is None else y
    return cbp.train(X, y, **{"hidden": 4, "epochs": 2} | options)


@pytest.mark.parametrize("frame", LIBRARIES.values(), ids=LIBRARIES)
@pytest.mark.parametrize("name", CELLS)
def test_times_become_seconds_on_the_local_clock(frame, name):
    cells, kind, seconds = CELLS[name]
    schema, column = read(frame({"t": cells}))
    assert (schema.times, schema.categories) == ({0: kind}, {})
    assert_array_equal(column, seconds)
    assert_array_equal(schema.read(frame({"t": cells[1:2]})), [seconds[1:2]])
    assert_array_equal(schema.read(frame({"t": [None]})), [[np.nan]])


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_the_unit_does_not_matter(unit):
    dates, spans = np.array(TEXTS, f"M8[{unit}]"), np.array([-2, 7, "NaT"], "m8[s]").astype(f"m8[{unit}]")
    for array, seconds in ((dates, SECONDS), (spans, [-2, 7, np.nan])):
        series = pd.Series(array)
        for X in (array, array[:, None], list(array), series, pa.array(series), pl.from_pandas(series)):
            assert_array_equal(read(X)[1], seconds)
    assert_array_equal(read(pl.Series([5, 7], dtype=pl.Duration("ns")))[1], [5e-9, 7e-9])


def test_other_types_of_dates():
    for X in (pd.period_range("1970-02", periods=2, freq="M"), np.array(["1970-02", "1970-03"], "M8[M]")):
        assert_array_equal(read(X)[1], [31 * 86400, 59 * 86400])
    assert_array_equal(read(pa.array(DAYS, pa.date64()))[1], CELLS["days"][2])
    assert column_stats([[np.timedelta64(1, "s"), 2]] * 2).schema().times == {0: "duration"}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["03/04/2025", "05/04/2025"], "'03/04/2025', which is ambiguous.*format="),
        (["2025-02-28", "2025-02-30"], "'2025-02-30', which is ambiguous or not valid"),
        (["2025-02-27", "2025-02-28", "never"], "but also 'never'; make that a missing value"),
        (["2025-02-27", "10:30"], "several kinds"),
        ([DAYS[0], 7], "holds dates.*one type"),
    ],
)
def test_unclear_text_is_refused_with_its_fix(cells, message):
    with pytest.raises(ValueError, match=f"column 't' of X .*{message}"):
        read({"t": cells})


@pytest.mark.parametrize(
    ("cell", "message"), [("03/04/2025", "ambiguous"), (1.7e9, "saw dates"), (SPANS[0], "saw dates"), ("10:30", "saw")]
)
def test_a_later_value_must_be_of_the_same_kind(cell, message):
    with pytest.raises(ValueError, match=f"column 't' of X has the value .* in row 1.*{message}"):
        read({"t": TEXTS})[0].read([{"t": TEXTS[0]}, {"t": cell}])


def test_dates_are_not_numbers_and_codes_are_not_dates():
    with pytest.raises(ValueError, match="holds dates"):
        fit(np.arange(5.0)).predict(np.array(TEXTS[:2], "M8[ns]"))
    assert not read({"t": ["2011-12", "2012-13", "2013-14", "2014-15"]})[0].times
    assert not read({"t": ["2024-01-31_07", "P1", "P2"]})[0].times


def test_the_parts_agree_with_the_calendar():
    seconds = np.r_[np.random.default_rng(0).integers(-(10**10), 10**10, 3000), np.arange(-800, 12_000) * 86400]
    t, wide = (
        pd.DatetimeIndex(seconds.astype("M8[s]")),
        Cycles([(0, name) for name in PARTS]).appended(seconds[:, None]),
    )
    found = dict(zip(PARTS, wide.T[1:], strict=True))
    counts = {
        "minute": t.minute,
        "hour": t.hour,
        "weekday": t.day_of_week,
        "day of month": t.day - 1,
        "monthday": t.day - 1,
        "month": t.month - 1,
    }
    for name, expected in counts.items():
        assert_array_equal(found[name], expected)
    assert_allclose(found["day sine"], np.sin(2 * np.pi * (t - t.normalize()).total_seconds() / 86400), atol=1e-9)
    assert_allclose(found["year cosine"], np.cos(2 * np.pi * (t.day_of_year - 0.5) / 365.25), atol=0.04)


@pytest.mark.parametrize(
    ("rows", "step", "expected"),
    [
        (150, "min", []),
        (170, "min", ["minute"]),
        (30, "h", []),
        (36, "h", ["hour"]),
        (9, "D", []),
        (10, "D", ["weekday"]),
        (80, "D", ["weekday"]),
        (85, "D", ["weekday", "day of month"]),
        (45, "W", ["day of month"]),
        (10, "MS", []),
        (12, "MS", ["year sine"]),
        (21, "ME", ["year sine"]),
        (24, "ME", ["year sine", "month"]),
        (30, "YS", []),
    ],
)
def test_the_cycles_are_those_that_the_data_spans_and_resolves(rows, step, expected):
    names = [name for _, name in fit(pd.date_range("2021", periods=rows, freq=step))._state.schema.cycles]
    assert [name for name in names if "sine" not in name or name == "year sine"] == expected


def shop(rows, step):
    t, rng = pd.date_range("2021-03-01", periods=rows, freq=step), np.random.default_rng(0)
    is_weekend, years = t.day_of_week >= 5, (t - t[0]).days / 365.25
    y = 2 * is_weekend + 3 * np.isin(t.hour, [8, 17]) * ~is_weekend + 2 * np.sin(2 * np.pi * years) + 2 * years
    return pd.DataFrame({"when": t, "x": rng.normal(size=rows)}), np.asarray(y) + rng.normal(0, 0.2, rows)


@pytest.mark.parametrize("options", [{"effort": 0.3}, {"hidden": 32}], ids=["default", "plain"])
@pytest.mark.parametrize(("rows", "step"), [(1100, "D"), (840, "h")])
def test_cycles_and_a_trend_go_on_into_the_future(rows, step, options):
    (X, y), past = shop(rows, step), rows * 4 // 5
    assert cbp.train(X[:past], y[:past], **options).score(X[past:], y[past:]) > 0.9


@pytest.mark.parametrize("options", [{"effort": 0.2}, {"hidden": 8}, {"hidden": 8, "scale": "log"}], ids=str)
@pytest.mark.parametrize(("step", "later", "slack"), [("12h", "6h", 2), ("6MS", "91D", 8), ("86401s", "9h", 2)])
def test_a_time_between_those_of_training_gets_a_value_like_theirs(step, later, slack, options):
    t = pd.date_range("2010-01-01", periods=60, freq=step)
    t = t.insert(0, t[0] + pd.Timedelta(seconds=int(step == "86401s")))  # close enough for the day's cycle
    y = 10 + np.arange(61) % 2 + np.random.default_rng(0).normal(0, 0.3, 61)
    assert_allclose(cbp.train(t, y, **options).predict(t[1:-1] + pd.Timedelta(later)), 10.5, atol=slack)


def test_weekdays_that_training_lacks_get_no_random_effect():
    t = pd.date_range("2024-01-01", periods=70)
    t = t[t.day_of_week.isin([0, 2, 4])]
    tuesday, saturday = fit(t).network.weights[0][[2, 6]]
    assert_array_equal([tuesday, saturday], 0)


def test_a_time_of_day_wraps_round_at_midnight():
    minutes = np.random.default_rng(0).integers(0, 1440, 600)
    X, y = [f"{minute // 60}:{minute % 60:02}" for minute in minutes], (minutes < 300) | (minutes >= 1320)
    assert cbp.train(X, y, hidden=8).predict(["23:59", "00:00", "21:30", "05:30"]).tolist() == [
        True,
        True,
        False,
        False,
    ]


@pytest.fixture(scope="module")
def mixed():
    X, y = shop(900, "1499min")
    X["town"] = np.random.default_rng(1).choice(list("abcdefghijkl"), len(X))
    X["wait"] = pd.to_timedelta(np.where(X["x"] > 1.5, np.nan, X["x"].abs()), unit="D")
    y = y + 3 * X["town"].isin(list("abc")) * (X["when"].dt.day_of_week % 2 * 2 - 1)
    model = cbp.train(X, y, effort=0.1)
    assert model._state.tables.sources.max() >= X.shape[1]  # a pair with a cycle's column
    return model, X, y


def test_a_table_gives_the_same_from_a_file_and_from_json(mixed):
    model, X, _ = mixed
    from_csv = pd.read_csv(io.StringIO(X.to_csv(index=False)))
    assert column_stats(from_csv).schema() == column_stats(X).schema()
    records = json.loads(X.to_json(orient="records", date_format="iso"))
    for same in (from_csv, records, pl.from_pandas(X)):
        assert_allclose(model.predict(same), model.predict(X), atol=1e-4)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    assert "when: weekday" in repr(model)


@pytest.mark.parametrize("name", PARTS)
def test_the_manual_gives_each_part(name):
    seconds = np.r_[np.random.default_rng(0).normal(0, 2e9, 200), np.nan]
    expected = Cycles([(0, name)]).appended(seconds[:, None])[:, 1]
    assert_allclose(model_files.manual()["cycle"](seconds, name), expected, atol=1e-9)


def test_a_file_can_be_read_by_the_manual(mixed, tmp_path):
    model, X, _ = mixed
    model.save(tmp_path / "model")
    assert_allclose(model_files.outputs(tmp_path / "model", model.encode(X)), model.outputs(X), 1e-4, 1e-4)


def test_the_future_is_outside_and_its_intervals_are_wider(mixed):
    model, X, _ = mixed
    later = X[:50].assign(when=X["when"][:50] + pd.Timedelta(weeks=209))
    assert model.outside(later).all()
    assert not model.outside(X).any()
    assert np.ptp(model.predict_interval(later), axis=0).mean() > np.ptp(model.predict_interval(X[:50]), axis=0).mean()


def test_a_later_date_counts_by_the_root_of_its_distance():
    t = pd.date_range("2020-01-01", periods=301)
    model = fit(t[:101])
    assert_allclose(model._predictor.distance(model.encode(t[[100, 125, 200, 300]]))[1], [0, 0.5, 1, 2])


def test_a_missing_date_gets_the_median(mixed):
    model, X, _ = mixed
    with pytest.warns(cbp.DataWarning, match=r"column 'when' \(1 row\)$"):
        predicted = model.predict({**X.iloc[0], "when": None})
    assert_allclose(predicted, model.predict({**X.iloc[0], "when": X["when"].median()}))


def test_a_model_with_dates_is_trained_further(mixed):
    model, X, y = mixed
    model, few = pickle.loads(pickle.dumps(model)), slice(0, 20)
    further = cbp.train(X[few], y[few], init=model, epochs=2)
    assert further._state.schema == model._state.schema
    assert further.score(X, y) > 0.8
    later = X[:1].assign(when=pd.Timestamp("2024-06-01"))
    for _ in range(3):
        model.partial_fit(later, model.predict(later))
    assert not model.outside(later).any()
    assert model.calibrate(X, y).score(X, y) > 0.8


def test_a_model_with_dates_learns_a_new_category(mixed):
    model, X, y = mixed
    new = X[:40].assign(town="new")
    further = cbp.train(new, y[:40], init=model, optimizer=cbp.Adam(1e-12), epochs=1)
    assert not further.outside(new).any()
    assert_allclose(further.predict(X), model.predict(X), atol=1e-3)


def test_a_checkpoint_resumes_with_dates(tmp_path):
    X, y = shop(100, "D")
    options = {"optimizer": cbp.Adam(), "epochs": 6, "validation": 0.2}
    fit(X, y, checkpoint=tmp_path / "c", callback=lambda epoch: epoch.index == 2, **options)
    assert_array_equal(fit(X, y, checkpoint=tmp_path / "c", **options).predict(X), fit(X, y, **options).predict(X))


def test_dates_are_scaled_even_when_numbers_are_not():
    X, y = shop(200, "D")
    assert cbp.train(X, y, hidden=8, scale=False).score(X, y) > 0.8


def test_the_jacobian_is_for_each_second():
    X, y = shop(900, "1499min")
    model, rows = fit(X, y, dtype="float64"), X[:9].assign(when=X["when"][:9] + pd.Timedelta(seconds=30))
    after, before = (model.predict(rows.assign(when=rows["when"] + pd.Timedelta(seconds=s))) for s in (5, -5))
    assert_allclose(model.jacobian(rows)[:, 0, 0], (after - before) / 10, rtol=1e-4)


def test_autograd_by_a_date_gives_the_jacobian():
    torch = pytest.importorskip("torch")
    X, y = shop(900, "1499min")
    model = fit(X, y, dtype="float64")
    rows = torch.tensor(model.encode(X), requires_grad=True)
    model.to_torch()(rows).sum().backward()
    assert_allclose(rows.grad, model.jacobian(X)[:, 0], rtol=1e-6)


def test_the_exports_count_the_cycles_too(mixed, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    model, X, _ = mixed
    X = pd.concat([X, X.assign(when=X["when"] - pd.Timedelta(days=30_000)), X[:1].assign(when=pd.NaT)])
    with pytest.warns(cbp.DataWarning):
        expected = model.outputs(X)
    model.to_onnx(tmp_path / "model.onnx")
    session = runtime.InferenceSession(tmp_path / "model.onnx")
    assert_allclose(session.run(None, {session.get_inputs()[0].name: model.encode(X)})[0], expected, 1e-4, 1e-4)
    with pytest.raises(ValueError, match="float32 cannot hold the seconds of column 'when'"):
        model.to_c(tmp_path / "model.h", dtype="float32")
    with pytest.raises(ValueError, match="cycles"):
        fit(X["when"][:50]).to_network()


def test_the_estimators_and_dask_take_dates():
    frames, estimators = pytest.importorskip("dask.dataframe"), pytest.importorskip("cbp.sklearn")
    import cbp.dask

    X, y = shop(200, "D")
    options, dates = {"hidden": 4, "optimizer": "lbfgs", "epochs": 5}, X[["when"]].to_numpy()
    expected = cbp.train(dates, y, **options).predict(dates)
    assert_allclose(estimators.CBPRegressor(**options).fit(dates, y).predict(dates), expected)
    for table in (X[["when"]], X[["when"]].astype(str)):
        lazy = frames.from_pandas(table.assign(y=y), npartitions=3)
        model = cbp.dask.train(lazy[["when"]], lazy["y"], **options)
        assert_allclose(cbp.dask.predict(model, lazy[["when"]]).compute(), expected, atol=1e-6)
