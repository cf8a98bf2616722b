"""Exports of default models of mixed tables, each fed as a server would feed it: from records, without cbp."""

import functools
import io
import json
import pickle
import runpy
import shutil
import unicodedata
import warnings
from pathlib import Path

import numpy as np
import pytest
from export_cases import assert_matches, refused, train
from test_export_c import AWKWARD, LANGUAGES, printed, printing_outputs

import cbp

pytestmark = pytest.mark.filterwarnings("ignore::cbp.DataWarning")
TEXTS = [
    *AWKWARD,
    "nul",
    "nul\0led",
    "é" * 3000,
    "é" * 3000 + "s",
    "two words",
    "École",
    "it",
    "IT",
    "__proto__",
    "Ｗide",
]


def records(count, seed):
    """And a target. Shops earn a target encoding, alone and with the items, and some are rare."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(400, 13))
    shop = np.where(rng.random(count) < 0.95, rng.integers(50, size=count), rng.integers(400, size=count))
    item, text, size = rng.integers(12, size=count), rng.integers(len(TEXTS), size=count), rng.normal(size=count)
    is_member = rng.random(count) < 0.4
    y = effects[shop, 12] + effects[shop, item] + np.sin(2 * size) + is_member + text / 5 + item / 5
    rows = [
        {
            "shop": f"shop {shop[i]}" if i % 30 else None,
            "size": float(size[i]) if i % 11 else None,
            AWKWARD[0]: TEXTS[text[i]],
            "is_member": bool(is_member[i]),
            "item": int(100 * item[i]),
        }
        for i in range(count)
    ]
    return rows, y


@functools.cache
def mixed(task):
    """A default model, and records with every kind of surprise."""
    rows, y = records(4000, 1)
    table = pytest.importorskip("pandas").DataFrame(rows).astype({"item": "category"})
    y = y if task == "regression" else np.array(AWKWARD[:3])[np.digitize(y, [2, 4])]
    model = cbp.train(table, y, effort=0.2, epochs=4)
    assert {(0, 0), (0, 4)} <= {tuple(sorted(pair)) for pair in model._state.tables.sources.tolist()}
    assert model._state.schema.shared_code(0) is not None
    new = records(120, 2)[0]
    surprises = {
        "shop": ["shop 400", "shop", " shop \t 7\n", "", "  ", "zzz", "!", "SHOP 7"],
        AWKWARD[0]: [None, "nu", "nul\0lid", "é" * 2999, "twowords", "It", "ÉCOLE", "école", "Two  Words", "wide"],
        "is_member": [None, 1, 0, "true", "FALSE"],
        "item": [None, 50, 200.0, "300", "300.0"],
    }
    return model, new + [new[i] | {name: one} for name, values in surprises.items() for i, one in enumerate(values)]


def row_by_metadata(record, facts):
    """Follows the text of facts["matching"]."""

    def fold(text):
        return unicodedata.normalize("NFKC", text).casefold()

    def number(value, name, kind):
        if kind == "number" or value is None:
            return np.nan if value is None else value
        codes = facts["categories"][name]
        if set(codes) == {"true", "false"} and not isinstance(value, str):
            value = bool(value)
        text = " ".join(unicodedata.normalize("NFC", value).split()) if isinstance(value, str) else json.dumps(value)
        text = text.removesuffix(".0")
        alike = [code for known, code in codes.items() if fold(known) == fold(text)]
        return codes.get(text, alike[0] if len(alike) == 1 else facts["new_category"]) if text else np.nan

    return [number(record[name], name, kind) for name, kind in zip(facts["columns"], facts["kinds"], strict=True)]


def onnx_session(model, folder):
    session = pytest.importorskip("test_export_onnx").session_of(model, folder)
    facts = session.get_modelmeta().custom_metadata_map
    return session, {key: text if key == "task" else json.loads(text) for key, text in facts.items()}


def test_encode_gives_numbers_and_codes_in_the_order_of_training():
    model = train({"size": [1.5, 2, 3], "kind": ["b", "a", "c"], "is_big": [True, False, True]}, [1.0, 2.5, 4.5])
    rows = model.encode({"is_big": [False, None, True], "kind": ["c", "new", None], "size": [None, 1e9 + 0.5, 0.1]})
    np.testing.assert_array_equal(rows, [[np.nan, 2, 0], [1e9 + 0.5, -1, np.nan], [0.1, np.nan, 1]], strict=True)


def test_encode_gives_a_dense_float64_copy():
    X = np.eye(3)
    model = train(X, [1.0, 2.5, 4.5])
    for given in (X, X.astype(np.float32), X.T, pytest.importorskip("scipy.sparse").csr_array(X)):
        rows = model.encode(given)
        np.testing.assert_array_equal(rows, X, strict=True)
        assert rows.flags.c_contiguous
        assert not np.shares_memory(rows, X)


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_onnx_scores_records_by_its_metadata(task, tmp_path):
    model, new = mixed(task)
    session, facts = onnx_session(model, tmp_path)
    rows = np.array([row_by_metadata(record, facts) for record in new])
    np.testing.assert_array_equal(rows, model.encode(new))
    assert_matches(session.run(None, {"X": rows})[0], model, new)
    assert session.run(None, {"X": rows[:0]})[0].shape == (0, len(facts["outputs"]))
    assert facts["classes"] == (None if task == "regression" else model.classes.tolist())


@pytest.mark.parametrize("labels", [[False, True], [3, 7], ["no", "yes"], [b"no", b"yes"]])
def test_the_metadata_has_both_labels_of_one_output_in_their_type(labels, tmp_path):
    model = train(np.eye(4), labels * 2, task="classification", output_activation="sigmoid")
    expected = ["no", "yes"] if isinstance(labels[0], bytes) else labels
    assert repr(onnx_session(model, tmp_path)[1]["classes"]) == repr(expected)


def test_columns_whose_names_read_alike_keep_their_own_categories(tmp_path):
    facts = onnx_session(train({7: ["a", "b"], "7": ["c", "d"]}, [1.5, 2.5]), tmp_path)[1]
    assert [list(facts["categories"][name]) for name in facts["columns"]] == [["a", "b"], ["c", "d"]]


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_torch_scores_records_by_its_metadata(task):
    torch, (model, new) = pytest.importorskip("torch"), mixed(task)
    module = pickle.loads(pickle.dumps(model.to_torch()))
    rows = torch.tensor([row_by_metadata(one, module.metadata) for one in new], dtype=torch.float64, requires_grad=True)
    outputs = module(rows)
    assert_matches(outputs.detach().numpy(), model, new)
    outputs[:, 0].sum().backward()
    np.testing.assert_allclose(rows.grad, model.jacobian(new)[:, 0], rtol=1e-3, atol=1e-4)
    assert all(p.grad.isfinite().all() for p in module.parameters())


def test_a_code_that_training_did_not_give_is_a_new_category_and_infinity_is_refused(tmp_path):
    model, new = mixed("regression")
    rows = np.tile(model.encode(new[1]), (6, 1))
    rows[:, 0] = -1, -2, 0.5, 1e6, np.inf, -np.inf
    outputs = onnx_session(model, tmp_path)[0].run(None, {"X": rows})[0][:, 0]
    np.testing.assert_allclose(outputs, [model.predict(new[1] | {"shop": "new"})[0]] * 4 + [np.nan] * 2, rtol=1e-5)


def c_literal(value):
    data = str(value).encode().replace(b"\0", b"\xc0\x80")
    return "0" if value is None else '"' + "".join(f"\\{byte:03o}" for byte in data) + '"'


@pytest.mark.parametrize(
    ("compiler", "task", "real"),
    [
        (compiler, *case)
        for compiler in LANGUAGES
        for case in [("regression", "double"), ("classification", "float")][:: 1 if compiler == "gcc" else -2]
    ],
)
def test_c_scores_records_by_its_lookup_function(compiler, task, real, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    model, new = mixed(task)
    model.to_c(tmp_path / "model.h", dtype="float32" if real == "float" else "float64")
    assert real == "double" or "double" not in (tmp_path / "model.h").read_text()
    cells = ", ".join(c_literal(record[name]) for record in new for name in model.feature_names)
    main = f"""#pragma GCC diagnostic ignored "-Woverlength-strings"
    static const char *const cells[] = {{{cells}}};
    for (long row = 0; row < {len(new)}; row++) {{
        {real} x[model_INPUTS], out[model_OUTPUTS];
        for (long i = 0; i < model_INPUTS; i++) {{
            const char *cell = cells[row * model_INPUTS + i];
            double number = (double)NAN;
            if (*model_kind(i) == 'c') number = (double)model_code(i, cell);
            else if (cell && sscanf(cell, "%lf", &number) != 1) return 1;
            x[i] = ({real})number;
            printf("%.17g ", number);
        }}
        model_outputs(x, out);
        for (long i = 0; i < model_OUTPUTS; i++) printf("%.17g ", (double)out[i]);
    }}
    if (!isinf(model_code(1, "shop 1"))) return 2;
    if (!isinf(model_code(-1, "")) || !isinf(model_code(model_INPUTS, ""))) return 3;"""
    numbers = np.array(printed(compiler, tmp_path, ["model"], main).split(), float).reshape(len(new), -1)
    rows, outputs = np.hsplit(numbers, [len(model.feature_names)])
    np.testing.assert_array_equal(rows, model.encode(new))
    assert_matches(outputs, model, new)


@functools.cache
def dated(*columns):
    """A default model of times, and records at the edges of days, months and years, and far from the data."""
    pd, rng = pytest.importorskip("pandas"), np.random.default_rng(0)
    when = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(3 * 365 * 24, size=2000), "h")
    opens, wait = rng.integers(86_400, size=2000), rng.integers(5000, size=2000)
    table = {
        "when": when.astype(str).where(rng.random(2000) > 0.02),
        "opens": [f"{s // 3600:02}:{s // 60 % 60:02}:{s % 60:02}" for s in opens],
        "wait": [f"PT{s}S" for s in wait],
    }
    y = (when.day_of_week > 4) + when.month % 2 + np.sin(when.hour) + np.sin(opens // 3600) + wait / 5000
    model = cbp.train(pd.DataFrame(table)[list(columns or table)], y.to_numpy(), effort=0.2, epochs=4)
    days = [*pd.date_range("2023-12-25", "2024-03-05").strftime("%F"), "1969-12-31", "1900-03-01", "2100-02-28"]
    moments = [None, *days, *(f"{day}T23:59:59+09:00" for day in days)]
    clocks = [f"{i // 2 % 24:02}:{'59:59' if i % 2 else '00:00'}" for i in range(len(moments))]
    return model, [{"when": a, "opens": b, "wait": "PT90.5S"} for a, b in zip(moments, clocks, strict=True)]


def test_onnx_and_torch_take_times_in_the_units_that_they_name(tmp_path):
    model, new = dated()
    session, facts = onnx_session(model, tmp_path)
    assert facts["kinds"] == list(facts["units"]) == ["date", "time", "duration"]
    rows = model.encode(new)
    np.testing.assert_array_equal(rows[-3], [-1, 3600 * ((len(new) - 3) // 2 % 24), 90.5])  # 1969, on its own clock
    assert_matches(session.run(None, {"X": rows})[0], model, new)
    assert np.isnan(session.run(None, {"X": refused(rows)[:, [1, 0, 2]]})[0]).all()
    torch = pytest.importorskip("torch")
    assert_matches(model.to_torch()(torch.tensor(rows)).detach().numpy(), model, new)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(("columns", "dtype"), [((), "float64"), (("opens", "wait"), "float32")])
def test_c_counts_hours_and_days_even_under_fast_math(compiler, columns, dtype, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    model, new = dated(*columns)
    assert model._state.schema.cycles
    model.to_c(tmp_path / "model.h", dtype=dtype)
    assert "A time is in seconds since midnight." in (tmp_path / "model.h").read_text()
    main, numbers = printing_outputs("model", len(new)), model.encode(new).ravel().tolist()
    if dtype == "float32":
        main = main.replace("double", "float").replace("%lf", "%f").replace("out[i])", "(double)out[i])")
    flags = ["-O3", "-ffast-math", "-fno-finite-math-only"]
    outputs = printed(compiler, tmp_path, ["model"], main, *flags, numbers=numbers)
    assert_matches(np.array(outputs.split(), float)[:, None], model, new)


def test_a_float32_header_refuses_the_calendar(tmp_path):
    with pytest.raises(ValueError, match="cannot hold the seconds of column 'when'"):
        dated()[0].to_c(tmp_path / "model.h", dtype="float32")


def test_the_penguins_example_serves_a_good_model(tmp_path, monkeypatch):
    example, pd = Path(__file__).parents[2] / "examples" / "penguins.py", pytest.importorskip("pandas")
    if not example.exists():
        pytest.skip("the examples are not here")
    pytest.importorskip("test_export_onnx")
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings(action="error", category=cbp.DataWarning):
        names = runpy.run_path(str(example))
    model, X, y = names["model"], names["X"][names["test"]], names["y"][names["test"]]
    assert model.score(X, y) > 0.8
    assert 0.78 < y.between(names["low"], names["high"]).mean() < 0.99
    np.testing.assert_allclose(names["served"], model.outputs(names["records"]), rtol=1e-5)

    def read_back(table, **options):
        return model.encode(pd.read_csv(io.StringIO(table.to_csv(index=False, **options))))

    respelled = X.assign(species=X["species"].str.upper(), egg_date=X["egg_date"] + "T00:00:00Z")
    np.testing.assert_array_equal(read_back(respelled, lineterminator="\n\n"), model.encode(X))
    with pytest.raises(ValueError, match="wrong separator"):
        read_back(X, sep=";")
    with pytest.raises(ValueError, match=r"'egg_date'.*ambiguous"):
        read_back(X.assign(egg_date=pd.to_datetime(X["egg_date"]).dt.strftime("%d/%m/%Y")))
