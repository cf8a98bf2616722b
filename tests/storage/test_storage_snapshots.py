"""What a checkpoint holds, and the hashes by which it knows a call."""

import dataclasses
import inspect
import pickle

import composite
import numpy as np
import pytest

import cbp
from cbp._storage.settings import KINDS
from cbp._storage.snapshot import Snapshot, read_snapshot, saved_seed, write_snapshot
from cbp._training import call_hashes
from cbp._training.call_hashes import describe_call, differences
from cbp._training.options import read_options
from cbp._training.prepare import prepare

X, Y = composite.X, composite.X[:, 0] * composite.X[:, 1]


def test_jobs_of_any_name_survive(tmp_path):
    state = {"best": None, "loss": np.inf, "solver": {"steps": 2**70, "weights": np.arange(3.0)}, "rows": np.arange(2)}
    jobs = {"a.0": [state, {}], "a": [], "\ud800 ñ": [state]}
    path = str(tmp_path / "run")
    assert (read_snapshot(path), saved_seed(path, 7)) == (None, 7)
    write_snapshot(path, Snapshot({"data": "abc"}, 2**80, 1.5, jobs))
    np.testing.assert_equal(
        vars(read_snapshot(path)),
        {"call": {"data": "abc"}, "seed": 2**80, "seconds": 1.5, "jobs": jobs, "config": None},
    )
    assert saved_seed(path, 7) == 2**80


def test_an_array_that_could_not_be_read_is_not_written(tmp_path):
    with pytest.raises(ValueError, match=r"cannot hold the tensor jobs\.0\.0\.mask of type bool"):
        write_snapshot(str(tmp_path / "run"), Snapshot({}, 0, 0.0, {"job": [{"mask": np.ones(2, bool)}]}))
    assert not list(tmp_path.iterdir())


def hashes(**passed):
    parameters = inspect.signature(cbp.train).parameters
    defaults = {option.name: parameters[option.name].default for option in dataclasses.fields(call_hashes.Options)}
    options = read_options(**defaults | passed)
    return describe_call(prepare(X, Y, None, None, options), options)


@pytest.mark.parametrize(("name", "value"), [("restarts", 2), ("dropout", 0.0), ("patience", 3)])
def test_a_later_option_counts_only_away_from_its_default(name, value, monkeypatch):
    monkeypatch.setattr(call_hashes, "FIRST_OPTIONS", tuple(set(call_hashes.FIRST_OPTIONS) - {name}))
    assert name not in hashes()
    assert differences(hashes(), hashes(**{name: value})) == differences(hashes(**{name: value}), hashes()) == [name]


def test_a_later_field_of_an_optimizer_counts_only_away_from_its_default(monkeypatch):
    @dataclasses.dataclass(frozen=True)
    class Later(cbp.Adam):
        later: float = 1.0

    before = hashes(optimizer=cbp.Adam(0.1))
    monkeypatch.setitem(KINDS, "adam", Later)
    assert differences(before, hashes(optimizer=Later(0.1))) == []
    assert differences(before, hashes(optimizer=Later(0.1, later=2.0))) == ["optimizer"]


@pytest.mark.parametrize("is_plain", [True, False])
def test_a_model_as_init_is_known_by_all_its_weights_and_not_by_its_history(is_plain):
    model = cbp.train(X, Y, hidden=2, epochs=1, optimizer=cbp.Adam()) if is_plain else composite.model("regression")
    other = pickle.loads(pickle.dumps(model))
    other._state.history.loss.append(1.0)
    assert call_hashes._hash_init(other) == call_hashes._hash_init(model)
    other.networks[-1].parameters[-1] += 1
    assert call_hashes._hash_init(other) != call_hashes._hash_init(model)
