"""Tables as users have them give the clean table's result, or an error that names the cause."""

import datetime
import functools
import io
import pickle
import subprocess
import sys
import tracemalloc
import unicodedata
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import cbp
from cbp._data import categories
from cbp._data.schema import ColumnStats, column_stats
from cbp._training.options import read_options
from cbp._training.prepare import prepare

pd, pl, pa = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))

ROWS = 1200  # enough to leave the paths for a few rows
TOWNS = ["Köln", "São Paulo", "東京"]
rng = np.random.default_rng(0)
SIZE, ROOMS, GARDEN = rng.normal(90, 20, ROWS).round(2), rng.integers(1, 6, ROWS), rng.random(ROWS) < 0.5
TOWN, AGE = rng.integers(0, 3, ROWS), np.where(rng.random(ROWS) < 0.2, np.nan, rng.integers(0, 50, ROWS))
Y = SIZE / 20 + 2 * (TOWN == 1) + GARDEN + 3 * np.isnan(AGE)
COLUMNS = {
    "size": SIZE.tolist(),
    "town": [TOWNS[code] for code in TOWN],
    "rooms": ROOMS.tolist(),
    "garden": GARDEN.tolist(),
    "age": [None if np.isnan(age) else int(age) for age in AGE],
}
HOUSES = pd.DataFrame(COLUMNS)
RECORDS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]


def in_chunks(table):
    return pa.concat_tables([table[:7], table[7:]])


LIBRARIES = {
    "pandas": pd.DataFrame,
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas on Arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": pl.DataFrame,
    "Arrow": lambda columns: in_chunks(pa.table(columns)),
    "Arrow batch": pa.record_batch,
    "mapping": dict,
}
each_library = pytest.mark.parametrize("frame", LIBRARIES.values(), ids=LIBRARIES)


def fit(X, y=Y, **options):
    return cbp.train(X, y, **{"hidden": 4, "epochs": 2} | options)


def read(X):
    schema = column_stats(X).schema()
    return schema, schema.read(X)


def cycle(*values, rows=ROWS):
    return [values[row % len(values)] for row in range(rows)]


@pytest.fixture(scope="module")
def model():
    return fit(HOUSES)


@each_library
def test_a_table_becomes_numbers_and_codes(frame):
    schema, matrix = read(frame(COLUMNS))
    assert schema.names == tuple(COLUMNS)
    assert schema.categories == {1: {"Köln": 0, "São Paulo": 1, "東京": 2}, 3: {False: 0, True: 1}}
    assert_array_equal(matrix, np.c_[SIZE, TOWN, ROOMS, GARDEN, AGE])
    assert_array_equal(schema.read(frame({name: cells[:9] for name, cells in COLUMNS.items()})), matrix[:9])
    assert schema.read(frame({name: [] for name in COLUMNS})).shape == (0, 5)


def dictionary(cells, nulls="mask", indices="int32", values=None):
    """In chunks, each with a dictionary of its own."""
    chunks, plain = [], pa.array(cells)
    for part in (plain[:2], plain[:0], plain[2:]):
        part = part.dictionary_encode(nulls)
        distinct = pa.array(part.dictionary.to_pylist(), values or plain.type)
        chunks.append(pa.DictionaryArray.from_arrays(part.indices.cast(indices), distinct))
    return pa.chunked_array(chunks)


def through_parquet(cells, dtype):
    file = io.BytesIO()
    pl.Series("c", cells, dtype).to_frame().write_parquet(file)
    return pd.read_parquet(file, dtype_backend="pyarrow")["c"].array.__arrow_array__()


ARROW_TEXT = {
    "string view": lambda cells: pa.chunked_array([cells[:2], cells[2:]], pa.string_view()),
    "binary view": lambda cells: pa.chunked_array([cells], pa.binary_view()),
    "dictionary": dictionary,
    "encoded nulls": functools.partial(dictionary, nulls="encode"),
    "unsigned indices": functools.partial(dictionary, indices="uint8"),
    "dictionary of views": functools.partial(dictionary, indices="uint32", values=pa.string_view()),
    "Polars categorical": functools.partial(through_parquet, dtype=pl.Categorical),
    "Polars enum": functools.partial(through_parquet, dtype=pl.Enum(["c", "b", "a"])),
}


@pytest.mark.parametrize("rows", [8, 5000])
@pytest.mark.parametrize("in_pandas", [False, True])
@pytest.mark.parametrize("kind", ARROW_TEXT)
def test_arrow_text_with_nulls_is_read_like_a_list(kind, in_pandas, rows):
    cells, y = cycle("b", None, "a", "c", rows=rows), np.arange(rows) % 4 + 0.5
    X = pa.table({"c": ARROW_TEXT[kind](cells)})
    X = pd.DataFrame({"c": pd.arrays.ArrowExtensionArray(X["c"])}) if in_pandas else X
    schema, matrix = read(X)
    assert schema.categories == {0: {"a": 0, "b": 1, "c": 2}}
    for found in (matrix, schema.read(X["c"])):
        assert_array_equal(found[:, 0], cycle(1, np.nan, 0, 2, rows=rows))
    assert_array_equal(schema.read(X[1:2]), [[np.nan]])
    assert schema.read(X[:0]).shape == (0, 1)
    assert fit(y, X["c"], sample_weight=y != 1.5).classes.astype(str).tolist() == ["a", "b", "c"]
    with pytest.raises(ValueError, match=r"missing value.* in row 1"):
        fit(y, X["c"])


@pytest.mark.parametrize("nulls", ["mask", "encode"])
def test_large_whole_numbers_in_an_arrow_dictionary_stay_apart(nulls):
    column = dictionary(cycle(2**60 + 1, None, 2**60, rows=6), nulls)
    for X in (pa.table({"c": column}), pd.DataFrame({"c": pd.arrays.ArrowExtensionArray(column)})):
        assert_array_equal(read(X)[1][:3, 0], [1, np.nan, 0])


def test_the_network_sees_one_input_for_each_value_and_missing_value():
    model = fit(HOUSES, scale=False, dtype="float64", epochs=0)
    inputs = np.c_[SIZE, np.eye(3)[TOWN], ROOMS, ~GARDEN, GARDEN, np.nan_to_num(AGE, nan=np.nanmean(AGE)), AGE != AGE]
    assert_allclose(model.outputs(HOUSES), model.network.forward(inputs), atol=1e-10)
    inputs[:, 1:4] = 0
    assert_allclose(model.outputs(HOUSES.assign(town="Oslo")), model.network.forward(inputs), atol=1e-10)


def test_categories_and_missing_values_are_learned_from():
    assert fit(HOUSES, hidden=8, epochs=30).score(HOUSES, Y) > 0.99


@each_library
def test_columns_are_matched_by_name(model, frame):
    mixed = {"when": cycle(datetime.date(2020, 1, 1))} | dict(reversed(COLUMNS.items()))
    assert_array_equal(model.predict(frame(mixed)), model.predict(HOUSES))
    assert_array_equal(model.predict(frame({k: v[:3] for k, v in mixed.items()})), model.predict(HOUSES[:3]))
    del mixed["rooms"]
    with pytest.raises(ValueError, match=r"lacks the column\(s\) \['rooms'\]"):
        model.predict(frame(mixed))


@pytest.mark.parametrize(
    "X",
    [HOUSES.to_numpy(), HOUSES.to_numpy().tolist(), HOUSES.to_records(index=False), RECORDS],
    ids=["objects", "lists", "structured", "records"],
)
def test_rows_of_mixed_values(model, X):
    assert_array_equal(model.predict(X), model.predict(HOUSES))
    assert_array_equal(fit(X).predict(HOUSES), model.predict(HOUSES))
    for row in range(8):
        assert_array_equal(model.predict(X[row]), model.predict(HOUSES[row : row + 1]))


def test_a_record_may_have_other_fields(model):
    assert_array_equal(model.predict({"tags": ["new", "sold"], **RECORDS[0]}), model.predict(HOUSES[:1]))


def test_a_series_is_a_row_or_a_column(model):
    expected = model.predict(HOUSES[3:4])
    for row in (HOUSES.iloc[3], HOUSES.iloc[3][::-1], HOUSES.iloc[3].reset_index(drop=True)):
        assert_array_equal(model.predict(row), expected)
    single = fit(HOUSES["town"])
    assert single.feature_names == ["town"]
    for column in (HOUSES, pl.Series(COLUMNS["town"]), pa.array(COLUMNS["town"]), COLUMNS["town"]):
        assert_array_equal(single.predict(column), single.predict(HOUSES["town"]))
    assert_array_equal(single.predict(HOUSES.iloc[3]), single.predict(HOUSES[3:4]))
    numbered = pd.DataFrame(np.c_[SIZE, ROOMS, TOWN])
    swapped = fit(numbered[[2, 0]])
    assert_array_equal(swapped.predict(numbered.iloc[3]), swapped.predict([TOWN[3], SIZE[3]]))
    assert_array_equal(swapped.predict(pl.Series([1.0, 2.0])), swapped.predict([1, 2]))


def test_every_member_takes_a_table():
    model, X = fit(HOUSES, Y > 6), pl.DataFrame(COLUMNS)[list(COLUMNS)[::-1]]
    for member in (model.predict, model.predict_proba, model.outputs, model.undecided, model.activations):
        assert_array_equal(member(X), member(HOUSES))
    twin = pickle.loads(pickle.dumps(model))
    assert_array_equal(model.partial_fit(X, Y > 6).outputs(X), twin.partial_fit(HOUSES, Y > 6).outputs(X))
    numeric = fit(HOUSES[["size", "age"]], validation=(X, Y))
    assert_array_equal(numeric.jacobian(X), numeric.jacobian(np.c_[SIZE, AGE]))


@pytest.mark.parametrize(
    "names", [[5, 3], [("a", 1), ("a", 2)], ["площадь", "部屋"], [0.5, None], pd.date_range("2020", periods=2)]
)
def test_names_of_any_type(names, tmp_path):
    X = pd.DataFrame(np.c_[SIZE, ROOMS], columns=pd.Index(names))
    fit(X).save(tmp_path / "model")
    model = cbp.load(tmp_path / "model")
    assert_array_equal(model.predict(X.iloc[:, ::-1]), model.predict(X.to_numpy()))


def test_names_survive_a_file():
    X = pd.DataFrame({7: SIZE, "größe": ROOMS})
    model = fit(X)
    again = pd.DataFrame({unicodedata.normalize("NFD", " größe"): ROOMS, "\ufeff7": SIZE})
    assert_array_equal(model.predict(again), model.predict(X))


def test_repeated_names(model):
    twice = pd.concat([HOUSES, HOUSES["size"]], axis=1)
    for call in (fit, model.predict):
        with pytest.raises(ValueError, match=r"repeated column names: \['size'\]"):
            call(twice)
    with pytest.raises(ValueError, match="size"):
        fit(pa.table([SIZE, SIZE], names=["size", "size"]))
    extra = pd.Series(SIZE, name="extra")
    assert_array_equal(model.predict(pd.concat([extra, HOUSES, extra], axis=1)), model.predict(HOUSES))


def test_rows_in_different_orders_are_refused(model):
    y, shuffled = pd.Series(Y), HOUSES.sample(frac=1, random_state=0)
    for call in (
        lambda: fit(shuffled, y),
        lambda: fit(HOUSES, y, sample_weight=y[::-1]),
        lambda: fit(HOUSES, y, validation=(shuffled, y)),
        lambda: fit({"a": y, "b": y[::-1]}),
        lambda: model.score(shuffled, y),
        lambda: model.partial_fit(shuffled, y),
    ):
        with pytest.raises(ValueError, match="different orders"):
            call()
    assert model.score(HOUSES[5:], y[5:].reset_index(drop=True)) == model.score(HOUSES[5:], Y[5:])


@each_library
def test_missing_values_in_every_type(frame):
    columns = {"text": cycle("a", None, " ", "b"), "flag": cycle(True, None, None, False), "none": cycle(None)}
    columns["price"] = cycle(Decimal("1.25"), None, None, Decimal("2.50"))
    missing = [np.nan] * 4
    assert_array_equal(read(frame(columns))[1], cycle([0, 1, np.nan, 1.25], missing, missing, [1, 0, np.nan, 2.5]))


@pytest.mark.parametrize("rows", [6, ROWS])
@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("age", np.inf, r"infinite value in column 'age', row 4"),
        ("size", "n/a", r"'size' of X has the text 'n/a' in row 4"),
        ("size", "1.5", r"'size' of X has the text '1.5' in row 4"),
        ("size", 10**400, r"'size' of X.*too large"),
        ("size", datetime.date(2020, 1, 1), r"'size' of X holds dates"),
        ("town", 2, r"'town' of X has the value 2 in row 4"),
        ("garden", "yes", r"'garden' of X has the value 'yes' in row 4"),
        ("garden", 0.5, r"'garden' of X has the value 0.5 in row 4"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_cell_at_prediction_is_named(model, rows, column, value, message):
    X = HOUSES[:rows].astype(object)
    X.loc[4, column] = value
    with pytest.raises(ValueError, match=message):
        model.predict(X)


REFUSED = {
    "dates or times as text": [
        cycle(date, date, "unknown")
        for date in (
            *("2020-01-31", "2020-01-31T10:00:00Z", "31.01.2020", "1/31/20 9:15", "2020/01", "31-Jan-20", "Jan-20"),
            *("January 31, 2020", "Fri, 31 Jan 2020 10:00", "2020年1月31日", "09:15"),
        )
    ],
    "numbers stored as text": [
        *(cycle(text, "7") for text in ("1,5", "1.5", "1,234.50", "1 234,5", "$12", "12 %", "(3.5)", "−4", "1E-3")),
        ["n/a", *cycle("0", "1", rows=ROWS - 1)],
        cycle("1.5", "2.5", "?", "?", "?"),
        [f"{row % 40}.5 kg" for row in range(ROWS)],
    ],
    "identifier": [[f"user-{row % 1150}" for row in range(ROWS)]],
    "(list|ndarray) values": [cycle([1, 2], [3])],
}


@each_library
@pytest.mark.parametrize("cause", REFUSED)
def test_unsafe_columns_are_named(frame, cause):
    for cells in REFUSED[cause]:
        if frame is not dict or not isinstance(cells[0], list):
            with pytest.raises(ValueError, match=f"column 'odd' of X .*{cause}"):
                read(frame({"size": SIZE, "odd": cells}))


def test_unsafe_numpy_types_are_named():
    for X in (pd.DataFrame({"odd": SIZE + 1j}), np.rec.fromarrays([SIZE + 1j], names="odd")):
        with pytest.raises(ValueError, match=r"column 'odd' of X holds complex"):
            read(X)
    with pytest.raises(ValueError, match="column 0 of X holds numbers stored as text"):
        read(np.array([SIZE, COLUMNS["town"]]).T)


@pytest.mark.parametrize(
    "values",
    [
        ["10-19", "20-29", "30-39"],
        ["36 months", "60 months"],
        ["1st", "2nd", "3rd"],
        ["jan", "feb", "may"],
        ["A", "B", "1"],
        ["<=50K", ">50K"],
        ["NA", "nan", "inf"],
        [f"market {number}" for number in range(2000, 2030)],
    ],
    ids=lambda values: values[0],
)
def test_labels_that_resemble_numbers_or_dates_are_labels(values):
    assert set(read({"label": cycle(*values)})[0].categories[0]) == set(values)


def test_a_small_table_may_have_distinct_labels():
    X, y = pd.DataFrame({"colour": ["red", "green", "blue", "grey"]}), [0.5, 1.5, -1.0, 3.0]
    assert_allclose(cbp.train(X, y, hidden=(), optimizer="lm", weight_decay=0).predict(X), y, atol=1e-3)


def test_a_categorical_type_is_taken_at_its_word():
    for cells in (cycle("1,5", "2"), cycle("2020-01-01", None), [f"user-{row}" for row in range(ROWS)]):
        values = sorted(set(cells) - {None})
        dictionary = pa.array(cells).dictionary_encode()
        for X in (
            pd.Categorical(cells, categories=["unused", *values]),
            pd.Series(pd.arrays.ArrowExtensionArray(dictionary)),
            pl.Series(cells, dtype=pl.Categorical),
            pl.Series(cells, dtype=pl.Enum(["unused", *values])),
            pa.chunked_array([pa.array(cells[:1]).dictionary_encode(), pa.array(cells[1:]).dictionary_encode()]),
        ):
            schema, matrix = read(X)
            assert list(schema.categories[0]) == values
            assert_array_equal(matrix[:, 0], [schema.categories[0].get(cell, np.nan) for cell in cells])
    assert read(pd.cut(ROOMS, [0, 2, 9]))[0].categories == {0: {"(0, 2]": 0, "(2, 9]": 1}}


@pytest.mark.parametrize(
    "trained",
    [
        pd.Categorical(cycle(10, 20, 30)),
        pd.Categorical(cycle(10.0, 20.0, 30.0)),
        pa.array(cycle(10, 20, 30)).dictionary_encode(),
        pl.Series(cycle("10", "20", "30"), dtype=pl.Categorical),
        pd.Categorical(cycle("010", "020", "030")),
    ],
)
def test_a_category_is_found_in_whatever_type_it_comes_back(trained):
    schema = read(trained)[0]
    for later in (np.array([30, 10, 15]), pl.Series([30.0, 10.0, 15.0]), pd.Categorical([30, 10, 15])):
        assert_array_equal(schema.read(later), [[2], [0], [-1]])
    if "010" not in schema.categories[0]:
        assert_array_equal(schema.read(["30", " 10", "15"]), [[2], [0], [-1]])


def test_booleans_come_back_as_numbers_or_text(model):
    for garden in (GARDEN * 1, GARDEN * 1.0, np.where(GARDEN, "TRUE", "false")):
        assert_array_equal(model.predict(HOUSES.assign(garden=garden)), model.predict(HOUSES))


def test_a_value_that_fits_two_categories_is_refused():
    with pytest.raises(ValueError, match="cannot be matched"):
        read(pd.Categorical(cycle("01", "1")))[0].read([1])


def test_a_label_that_was_read_both_as_number_and_as_text_is_one_label():
    assert_array_equal(read(cycle(1, "1", "a", "b", "c", "d"))[1][:4, 0], [0, 0, 1, 2])


def test_large_whole_numbers_stay_apart_as_categories():
    big = 2**60
    schema = read(pd.DataFrame({"key": pd.Categorical(cycle(big, big + 1)), "size": SIZE}))[0]
    for frame in (pl.DataFrame, functools.partial(pd.DataFrame, dtype="Int64")):
        for rows in (3, 3000):
            later = frame({"key": cycle(big + 1, None, big, rows=rows), "size": [1] * rows})
            assert_array_equal(schema.read(later)[:3, 0], [1, np.nan, 0])


def test_spacing_and_unicode_form_do_not_matter(model):
    towns = HOUSES["town"].copy()
    towns[::2] = [f" {unicodedata.normalize('NFD', town)}\t".replace("o P", "o\xa0P") for town in towns[::2]]
    assert_array_equal(fit(HOUSES.assign(town=towns)).predict(HOUSES), model.predict(HOUSES))
    assert_array_equal(model.predict(HOUSES.assign(town=towns)), model.predict(HOUSES))


def test_rare_values_share_an_input():
    cells = ["few"] * 4 + ["one"] + ["five"] * 5 + ["many"] * (ROWS - 10)
    assert read(cells)[0].categories[0] == {"five": 0, "many": 1, "few": 2, "one": 2}


def extended(old, new):
    schema = read(old)[0]
    return schema.extended(schema.count_categories(new)).categories[0]


def test_new_categories_get_further_codes():
    old = ["b"] * 600 + ["d"] * 597 + ["x", "y", "z"]
    new = ["a"] * 500 + ["b"] * 490 + ["y"] * 5 + ["z"] * 2 + ["p", "q", None]
    assert extended(old, new) == {"b": 0, "d": 1, "x": 2, "z": 2, "a": 3, "y": 4, "p": 5, "q": 5}
    assert extended(old, old) == read(old)[0].categories[0]
    assert extended(old, cycle("x", "y", "z")) == {"b": 0, "d": 1, "z": 2, "x": 3, "y": 4}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([10, 20], ["10", " 20", "30", 30.0], {10: 0, 20: 1, 30: 2}),
        (["010", "020"], [10, 20.0, 30, "30"], {"010": 0, "020": 1, "30": 2}),
        ([True], ["TRUE", 1, "false", 0], {True: 0, False: 1}),
        (["a b"], [" a  b", 7], {"a b": 0}),
    ],
)
def test_other_spellings_and_types_are_not_new_categories(old, new, expected):
    assert repr(extended(pd.Categorical(cycle(*old)), cycle(*new))) == repr(expected)


def test_extended_categories_are_bounded(monkeypatch):
    monkeypatch.setattr(categories, "MOST_VALUES", 6)
    monkeypatch.setattr(categories, "MOST_CODES", 3)
    assert extended(cycle(*"ab"), cycle(*"ccdefgh")) == {"a": 0, "b": 1, "c": 2, "d": 3, "e": 3, "f": 3}


@each_library
def test_a_model_as_init_is_prepared_with_the_new_categories(model, frame):
    later = dict(reversed(COLUMNS.items())) | {"town": cycle("Oslo", "Köln", "Bern"), "when": cycle("2020-01-01")}
    given = {name: value for name, value in cbp.train.__kwdefaults__.items() if name not in ("sample_weight", "groups")}
    options = read_options(**given | {"init": model})
    data = prepare(frame(later), Y, cycle(1, 1, 0), None, options)
    assert data.schema.categories[1] == {"Köln": 0, "São Paulo": 1, "東京": 2, "Oslo": 3}
    assert_array_equal(data.rows.X[:2, 1], [3, 0])
    with pytest.raises(ValueError, match="cannot be matched"):
        prepare(frame(later | {"town": cycle(1, 2)}), Y, None, None, options)


def test_rows_without_weight_are_as_if_absent(model):
    junk = pd.DataFrame({"size": "n/a", "town": "Oslo", "rooms": np.inf, "garden": [None] * 9, "age": [[1]] * 9})
    X, y, weights = pd.concat([junk, HOUSES]), np.r_[[np.nan] * 9, Y], np.r_[[0] * 9, [1] * ROWS]
    other = fit(X, y, sample_weight=weights)
    assert other._state.schema == model._state.schema
    assert_allclose(other.predict(HOUSES), model.predict(HOUSES), rtol=1e-5)
    assert_allclose(
        other.partial_fit(X, y, weights).predict(HOUSES), fit(HOUSES).partial_fit(HOUSES, Y).predict(HOUSES), rtol=1e-5
    )


def test_stats_of_parts_merge_into_those_of_the_whole():
    X = HOUSES.assign(street=[f"street {number}" for number in rng.zipf(2, ROWS)]).sort_values(["town", "age"])
    parts = [X[:0], X[:1], X[1:500], pl.from_pandas(X[500:])]
    stats = [pickle.loads(pickle.dumps(column_stats(part))) for part in parts]
    for order in (stats, stats[::-1]):
        assert functools.reduce(ColumnStats.merge, order).schema() == read(X)[0]
    with pytest.raises(ValueError, match="different columns"):
        column_stats(X).merge(column_stats(HOUSES))


def test_stats_and_inputs_are_bounded(monkeypatch):
    monkeypatch.setattr(categories, "MOST_VALUES", 50)
    monkeypatch.setattr(categories, "MOST_CODES", 10)
    names = [f"user-{row}" for row in range(ROWS)]
    merged = column_stats(names[:600]).merge(column_stats(names[600:]))
    assert len(merged.value_counts[0].counts) == 50
    with pytest.raises(ValueError, match="identifier"):
        merged.schema()
    assert read(cycle(*names[:40]))[1].max() == 10


def from_csv(text, **options):
    X = pd.read_csv(io.StringIO(text), **options)
    return fit(X.iloc[:, :-1], X.iloc[:, -1])


def test_files_as_read_csv_returns_them(model):
    whole = HOUSES.assign(price=Y)
    text = whole.to_csv(index=False, lineterminator="\n")
    for same in (text, text.replace("\n", "\r\n\r\n"), text.replace("Köln", " Köln ")):
        assert_allclose(from_csv(same).predict(HOUSES), model.predict(HOUSES), rtol=1e-5)
    with pytest.raises(ValueError, match=r"'size' of X holds numbers stored as text.*decimal="):
        from_csv(whole.assign(price=Y > 6).to_csv(index=False, sep=";", decimal=","), sep=";")
    with pytest.raises(ValueError, match=f"missing value.*row {ROWS}"):
        from_csv(text + ",,,,,\n")
    with pytest.raises(ValueError, match="'Unnamed: 0' of X looks like row numbers"):
        from_csv(whole.to_csv())
    with pytest.raises(ValueError, match="'' of X looks like row numbers"):
        fit(pl.read_csv(HOUSES.to_csv().encode()))


@each_library
@pytest.mark.parametrize("name", ["size", "town", "rooms", "garden"])
def test_the_target_left_in_X_is_refused(frame, name):
    X, alone = frame(COLUMNS), frame({name: COLUMNS[name]})
    forms = [HOUSES[name], HOUSES[name].astype("category"), pl.Series(name, COLUMNS[name]), pa.table(COLUMNS)[name]]
    for y in forms if frame is dict else [alone, *forms]:
        with pytest.raises(ValueError, match=f"column '{name}' of X has the name and values of y"):
            fit(X, y)


def test_the_target_is_found_in_rounded_values_and_in_rows_with_weight(model):
    for y, options in (
        (HOUSES["size"].astype("float32"), {}),
        (HOUSES["age"], {"sample_weight": HOUSES["age"].notna()}),
        (HOUSES["size"], {"init": model, "hidden": "auto"}),
    ):
        with pytest.raises(ValueError, match="name and values of y"):
            fit(HOUSES, y, **options)


def test_the_estimators_refuse_the_target_left_in_X():
    estimators = pytest.importorskip("cbp.sklearn")
    for estimator, name in ((estimators.CBPRegressor(), "size"), (estimators.CBPClassifier(), "town")):
        with pytest.raises(ValueError, match=f"'{name}' of X has the name and values of y"):
            estimator.fit(HOUSES, HOUSES[name])


def test_a_column_with_only_the_name_or_the_values_of_y_is_kept(model):
    lagged, renamed = pd.Series(np.roll(SIZE, 1), name="size"), HOUSES["size"].rename("area")
    for y in (lagged, renamed, SIZE, HOUSES["age"].fillna(0.5), HOUSES[["size", "rooms"]], lagged.rename("town")):
        assert fit(HOUSES, y).feature_names == list(COLUMNS)
    whole = HOUSES.assign(price=Y)
    assert cbp.train(whole, whole["price"], init=model, epochs=1).feature_names == list(COLUMNS)


def test_a_lazy_table_is_refused():
    with pytest.raises(ValueError, match="collect it"):
        fit(pl.LazyFrame(COLUMNS))


def forms_of(X):
    locked = X.copy()
    locked.flags.writeable = False
    unaligned = np.ndarray(X.shape, X.dtype, bytearray(X.nbytes + 1), offset=1)
    unaligned[:] = X
    yield from (X.astype(dtype) for dtype in ("u1", "i2", ">i4", "u8", "f2", "f4", ">f8", np.longdouble, object))
    yield from (locked, unaligned, np.asfortranarray(X), X[::-1].copy()[::-1], np.repeat(X, 2, axis=1)[:, ::2])
    yield from (np.ma.array(X), X.tolist(), pl.Series(X), pd.DataFrame(X.astype(">f8")))
    yield pd.DataFrame(X).astype(pd.SparseDtype(float, 0))
    yield np.rec.fromarrays(X.T, dtype=[("a", ">f4"), ("b", "u1")])


def test_any_dtype_byte_order_and_layout():
    X = np.c_[ROOMS, TOWN] * 1.0
    expected = fit(X).predict(X)
    for form in forms_of(X):
        assert_array_equal(fit(form).predict(form), expected)


def test_masked_cells_are_missing_values():
    X = np.genfromtxt(["a,b", "1,x", ",y", "3,"], delimiter=",", names=True, dtype=None, usemask=True)
    assert_array_equal(read(X)[1], [[1, 0], [np.nan, 1], [3, np.nan]])


@pytest.mark.parametrize("kind", ["csr_array", "csc_matrix", "coo_array", "lil_matrix", "dok_array", "bsr_array"])
def test_sparse_rows_are_read_like_dense_ones(kind):
    dense = np.c_[TOWN, GARDEN, ROOMS * (ROOMS > 3)]
    X, model = getattr(sparse, kind)(dense), fit(dense, scale=False, dtype="float64")
    assert_allclose(model.predict(X), model.predict(dense))
    assert_allclose(fit(X, scale=False, dtype="float64").predict(dense), model.predict(dense))


@pytest.mark.parametrize("scale", ["standard", "robust", "soft"])
def test_units_and_constants_do_not_matter(scale):
    z = np.random.default_rng(1).normal(size=(ROWS, 3))
    y = np.sin(z[:, 0]) + z[:, 1] * z[:, 2]
    tidy = pd.DataFrame({"time": z[:, 0], "tiny": z[:, 1], "huge": z[:, 2], "constant": 0.0})
    wild = tidy.assign(time=(1.7e18 + 6e10 * z[:, 0]).astype(int), tiny=z[:, 1] * 1e-9, huge=z[:, 2] * 1e12)
    wild["constant"] = 1e12 + 0.1
    first, second = (fit(X, y, hidden=16, epochs=30, scale=scale) for X in (tidy, wild))
    assert first.score(tidy, y) > 0.9
    assert_allclose(second.predict(wild), first.predict(tidy), atol=0.01)


def test_the_copy_is_float32_only_if_that_is_exact():
    rows = 100_000
    X = pd.DataFrame({"count": np.arange(rows), "town": cycle(*TOWNS, rows=rows)})
    assert read(X)[1].dtype == np.float32
    X.loc[rows - 1, "count"] = 1_700_000_001
    assert_array_equal(read(X)[1][:, 0], X["count"])


def test_a_table_is_copied_once_and_an_array_never():
    array = np.random.default_rng(0).normal(size=(20_000, 50))
    schema, matrix = read(array)
    assert matrix is array
    assert schema.read(array) is array
    X = pd.DataFrame(array).assign(town=cycle(*TOWNS, rows=len(array)))
    tracemalloc.start()
    try:
        size = read(X)[1].nbytes
        assert tracemalloc.get_traced_memory()[1] < 1.15 * size
    finally:
        tracemalloc.stop()


def test_arrays_need_no_table_library():
    script = (
        "import sys, cbp; cbp.train([[0, 'a'], [1, 'b']], [0, 1], hidden=2, epochs=1).predict([1, 'a']);"
        "print({'narwhals', 'pandas', 'polars', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.parametrize("others", [{}, {"word": ["a", "b"] * 20}, {"small": np.arange(40, dtype=np.int8)}])
def test_one_row_of_a_frame_keeps_the_digits_of_long_categories(others):
    X = pd.DataFrame({"id": pd.Categorical([2**60, 2**60 + 1] * 20), "x": np.linspace(0, 1, 40), **others})
    model = cbp.train(X, np.arange(40.0) % 2 + X.x, hidden=3, optimizer=cbp.Adam(), epochs=1)
    np.testing.assert_array_equal(np.vstack([model.encode(X[i : i + 1]) for i in range(4)]), model.encode(X)[:4])
