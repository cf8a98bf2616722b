"""cbp.dask against cbp.train: on Dask's local threads where the place cannot matter, and on two worker processes."""

import os
import pickle
import signal
import threading

import coded
import numpy as np
import pytest
import scipy.sparse

import cbp
from cbp import _kernels

distributed = pytest.importorskip("distributed")
dd = pytest.importorskip("dask.dataframe")

import dask  # noqa: E402
import dask.array as da  # noqa: E402
import pandas as pd  # noqa: E402

import cbp.dask  # noqa: E402
from cbp._training.folds import make_folds, with_copies_grouped  # noqa: E402
from cbp._training.options import read_options  # noqa: E402
from cbp._training.prepare import prepare_from  # noqa: E402
from cbp.dask._reading import DaskReader  # noqa: E402
from cbp.dask._shards import dealt, shard_count  # noqa: E402
from cbp.dask._workers import Cluster, LocalThreads  # noqa: E402

QUICK = {"hidden": 8, "epochs": 3, "optimizer": "adam", "batch_size": 32, "weight_decay": 0.1, "dropout": 0}
EXACT = {"hidden": 5, "epochs": 4, "optimizer": "lm", "scale": "standard"}


def start_cluster(workers, threads):
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=threads,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health routes would still take port 8787
        silence_logs=50,
    )


@pytest.fixture(scope="module")
def client():
    with start_cluster(2, 1) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


def curve(rows=600):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 4))
    return X * [1, 10, 100, 1] + 5, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.1 * rng.normal(size=rows)


def cut(array, *edges):
    """In partitions that end at these rows."""
    return da.from_array(array, (tuple(np.diff([0, *edges, len(array)]).tolist()), *array.shape[1:]))


def weights_of(model):
    return [network.parameters.tobytes() for network in model.networks]


def assert_alike(model, reference, X):
    np.testing.assert_allclose(model.outputs(X), reference.outputs(X), rtol=1e-7, atol=1e-8)
    np.testing.assert_allclose(model.history.loss, reference.history.loss, rtol=1e-7)
    np.testing.assert_allclose(model.history.validation_loss, reference.history.validation_loss, rtol=1e-7)


def table(rows=600):
    X, y = curve(rows)
    town = np.array(["Ayr", "Bath", "Cork"])[np.arange(rows) * 3 // rows]  # no partition has them all
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "town": town, "flag": X[:, 3] > 5})
    frame.loc[rows - 5, "a"] = np.nan
    return frame, pd.Series(y + (town == "Bath"))


@pytest.mark.parametrize("hands", [1, 2, 7])
def test_dealing_gives_every_row_to_one_hand_however_it_is_cut(hands):
    whole = [dealt(hand, hands, 0, 1000, (3,)) for hand in range(hands)]
    assert np.array_equal(np.sort(np.concatenate(whole)), np.arange(1000))
    assert np.ptp(list(map(len, whole))) <= 1
    parts = [dealt(0, hands, first, end, (3,)) for first, end in [(0, 11), (11, 11), (11, 12), (12, 1000)]]
    assert np.array_equal(np.concatenate(parts), whole[0])


def test_dealing_breaks_up_periodic_rows():
    assert abs((dealt(0, 2, 0, 10_000, (0,)) % 2).mean() - 0.5) < 0.03


def test_shards_follow_the_size_of_the_data():
    assert [shard_count(rows, 20 * rows) for rows in (5, 50_000, 200_000, 10**6, 10**7)] == [2, 2, 2, 4, 8]
    assert shard_count(50_000, 10**9) == 16


@pytest.mark.parametrize("optimizer", ["lm", "bayesian_lm", "lbfgs", "rprop", "steepest_descent"])
def test_full_batch_solvers_match_one_machine(client, optimizer):
    X, y = curve()
    weights = np.random.default_rng(1).random(600) * (np.arange(600) >= 50)
    options = EXACT | {"optimizer": optimizer}
    lazy = cut(X, 50, 50, 70, 500).rechunk({1: 3}), cut(y, 0, 333)
    model = cbp.dask.train(*lazy, sample_weight=cut(weights, 7, 400), client=client, **options)
    reference = cbp.train(X, y, sample_weight=weights, **options)
    assert_alike(model, reference, X)
    assert model.options == reference.options


def test_full_batch_sgd_matches_one_machine():
    X, y = curve(601)
    options = EXACT | {"optimizer": cbp.SGD(0.1, momentum=0.5, schedule=lambda done: 1 - done), "dtype": "float64"}
    options |= {"batch_size": "full", "weight_decay": 0.1}
    assert_alike(cbp.dask.train(cut(X, 9), y, shards=3, **options), cbp.train(X, y, **options), X)


@pytest.mark.parametrize("class_weight", ["balanced", {"low": 0, "high": 3}])
def test_classes_weights_and_validation_pair_match_one_machine(class_weight):
    X, y = curve()
    X, labels = X[np.argsort(y)], np.repeat(["low", "middle", "high"], [100, 300, 200])
    options = EXACT | {"optimizer": "lbfgs", "class_weight": class_weight}
    model = cbp.dask.train(cut(X, 100), cut(labels, 90, 400), validation=(cut(X[::3], 5), labels[::3]), **options)
    assert model.classes.tolist() == ["high", "low", "middle"]
    assert_alike(model, cbp.train(X, labels, validation=(X[::3], labels[::3]), **options), X)


@pytest.mark.parametrize(
    "y",
    [
        np.repeat([0, 1, 2], 20),
        np.r_[np.zeros(30), np.linspace(0, 1, 30)],
        np.arange(60) * 7,
        np.eye(3)[np.arange(60) // 20],
        np.r_[np.eye(3)[np.arange(30) % 3], np.ones((30, 3))],
        np.r_[np.eye(3)[np.arange(30) % 3], np.full((30, 3), 2.0)],
    ],
    ids=["codes", "fractions late", "amounts", "one-hot", "multilabel late", "numbers late"],
)
def test_the_task_comes_from_all_partitions(y):
    X = curve(60)[0]
    model, reference = cbp.dask.train(cut(X, 20, 30), cut(y, 30), **EXACT), cbp.train(X, y, **EXACT)
    assert model.task == reference.task
    assert_alike(model, reference, X)
    lazy = cbp.dask.predict(model, cut(X, 0, 20))
    assert (lazy.shape, lazy.dtype) == (y.shape, model.predict(X).dtype)
    assert np.array_equal(lazy.compute(), model.predict(X))


def test_frames_with_text_and_missing_values_match_one_machine(client):
    frame, y = table()
    lazy, lazy_y = dd.from_pandas(frame, npartitions=5), dd.from_pandas(y, npartitions=3)
    keep = ~frame.index.isin(range(120, 240))  # empties a partition
    lazy = lazy.map_partitions(lambda part: part[~part.index.isin(range(120, 240))])
    lazy_y = lazy_y.map_partitions(lambda part: part[~part.index.isin(range(120, 240))])
    model = cbp.dask.train(lazy, lazy_y, client=client, **EXACT)
    assert model.feature_names == list(frame)
    assert_alike(model, cbp.train(frame[keep], y[keep], **EXACT), frame)
    predicted = client.compute(cbp.dask.predict(model, lazy[["flag", "town", "b", "a"]])).result()
    assert np.array_equal(predicted, model.predict(frame[keep]))


def test_X_and_y_from_one_shuffled_frame_stay_paired(client, tmp_path):
    X, _ = curve(2000)
    pd.DataFrame({"x": X[:, 0], "key": np.arange(2000) * 7 % 11, "y": 3 * X[:, 0]}).to_parquet(
        tmp_path / "rows.parquet"
    )
    frame = dd.read_parquet(tmp_path / "rows.parquet").repartition(npartitions=6)
    frame = frame.shuffle("key", ignore_index=True, shuffle_method="p2p")
    model = cbp.dask.train(frame[["x"]], frame["y"], client=client, **EXACT | {"hidden": ()})
    assert model.score(X[:, :1], 3 * X[:, 0]) > 0.999999


def test_new_categories_are_found_for_a_model_as_init(client):
    frame, y = table()
    first = cbp.train(frame[400:], y[400:], **EXACT)
    lazy = dd.from_pandas(frame.assign(y=y), npartitions=5)
    model = cbp.dask.train(lazy, lazy["y"], client=client, init=first, epochs=2, optimizer="lm")
    assert model._state.schema.categories[2] == {"Cork": 0, "Ayr": 1, "Bath": 2}
    assert_alike(model, cbp.train(frame, y, init=first, epochs=2, optimizer="lm"), frame)


@pytest.mark.parametrize("name", ["b", "town"])
def test_the_target_left_in_X_is_refused(client, name):
    frame, _ = table()
    lazy = dd.from_pandas(frame, npartitions=4)
    for y in (lazy[name], lazy[[name]], frame[name]):
        with pytest.raises(ValueError, match=f"'{name}' of X has the name and values of y"):
            cbp.dask.train(lazy, y, client=client, **QUICK)
    frame.loc[599, name] = frame.loc[0, name]  # only the last partition differs
    assert cbp.dask.train(lazy, frame[name], **QUICK).feature_names == list(frame)


def test_categories_that_dask_does_not_know_are_found():
    frame, _ = table()
    lazy = dd.from_pandas(frame.assign(grade=np.arange(600) // 150 * 3), npartitions=4).astype({"grade": "category"})
    model = cbp.dask.train(lazy[["a", "b"]], lazy["grade"], **QUICK)
    assert model.classes.tolist() == [0, 3, 6, 9]


def test_sparse_partitions_match_one_machine(client):
    X = scipy.sparse.random_array((300, 12), density=0.3, format="csr", random_state=np.random.default_rng(0))
    y = X @ np.arange(12.0)
    parts = [da.from_delayed(dask.delayed(X[i : i + 100]), (100, 12), float) for i in (0, 100, 200)]
    model = cbp.dask.train(da.concatenate(parts), y, client=client, **EXACT)
    assert_alike(model, cbp.train(X, y, **EXACT), X)


def test_quantiles_are_near_those_of_one_machine():
    X, y = curve(4000)
    X, options = np.sort(np.exp(X / X.std(axis=0)), axis=0), QUICK | {"scale": "robust", "epochs": 0}
    ours, theirs = (
        model._state.components[0].spec.inputs
        for model in (cbp.dask.train(cut(X, 100), y, **options), cbp.train(X, y, **options))
    )
    np.testing.assert_allclose([ours.centre, ours.factor], [theirs.centre, theirs.factor], rtol=0.01)


@pytest.mark.parametrize("batch_size", [16, 128], ids=["whole batches", "divided batches"])
@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
@pytest.mark.parametrize("task", ["regression", "classification"])
def test_averaging_reaches_one_machine_accuracy_on_sorted_rows(task, optimizer, batch_size):
    X, y = curve(12_000)
    y = y if task == "regression" else np.digitize(y, [-0.5, 0.5])
    order = np.argsort(y[:8000], kind="stable")
    options = {"hidden": (32, 32), "epochs": 20, "optimizer": optimizer, "batch_size": batch_size}
    options |= {"weight_decay": 1e-4, "dropout": 0}
    model = cbp.dask.train(cut(X[order], 10, 10, 6000), cut(y[order], 3000), **options)
    reference = cbp.train(X[order], y[order], **options).score(X[8000:], y[8000:])
    assert reference > 0.9
    assert model.score(X[8000:], y[8000:]) > reference - 0.01


@pytest.mark.parametrize("optimizer", [cbp.Adam(1e-4), cbp.SGD(3e-4)])
@pytest.mark.parametrize("batch_size", [2, 64])
def test_an_unfinished_fit_has_come_as_far_as_on_one_machine(optimizer, batch_size):
    X, y = curve(6000)
    start = cbp.Network([4, 1], output_activation="identity", dtype="float32")
    options = {"init": start, "scale": "standard", "optimizer": optimizer, "batch_size": batch_size, "epochs": 2}
    ours, theirs = (
        np.linalg.norm(train(X, y, **options).network.parameters - start.parameters)
        for train in (cbp.dask.train, cbp.train)
    )
    assert 0.93 < ours / theirs < 2**0.5  # where gradients have no noise, Adam goes √2 times as far


def test_shards_of_very_few_rows_train():
    X, y = curve(5)
    model = cbp.dask.train(X, y, shards=3, hidden=16, optimizer=cbp.Adam(0.01), batch_size=1, epochs=30)
    assert model.history.loss[-1] < model.history.loss[0] / 2
    assert len(cbp.dask.train(X, y, shards=64, validation=(X[:1], y[:1]), **QUICK).history.validation_loss) == 3


def test_the_weights_depend_on_neither_the_workers_nor_the_partitions(client):
    X, y = curve()
    options = QUICK | {"validation": 0.2, "dropout": 0.1, "epochs": 1, "batch_size": 64}
    expected = weights_of(cbp.dask.train(X, y, **options))
    junk = np.r_[np.full((40, 4), np.inf), X], np.r_[np.full(40, np.nan), y], np.r_[np.zeros(40), np.ones(600)]
    unknown_sizes = cut(junk[0], 30, 200)[cut(np.ones(640, bool), 30, 200)]
    model = cbp.dask.train(unknown_sizes, cut(junk[1], 77), sample_weight=cut(junk[2], 5), client=client, **options)
    assert weights_of(model) == expected
    assert weights_of(cbp.dask.train(X, y, seed=1, **options)) != expected


def test_a_validation_fraction_is_stratified_and_held_out():
    y = np.repeat([0, 1], [900, 100])
    seen = []
    options = {"hidden": (), "optimizer": "lbfgs", "epochs": 20, "validation": 0.2, "callback": seen.append}
    model = cbp.dask.train(da.ones((1000, 1), chunks=300), y, **options)
    entropy = -0.9 * np.log(0.9) - 0.1 * np.log(0.1)
    assert [seen[-1].loss, seen[-1].validation_loss] == pytest.approx([entropy, entropy], abs=1e-3)
    assert model.history.validation_loss == [epoch.validation_loss for epoch in seen]


def test_the_model_is_an_ordinary_one():
    X, y = curve()
    model = cbp.dask.train(cut(X, 100), y, ensemble=2, **QUICK)
    assert [memory["steps"] > 0 for memory in model._state.components[0].partial_fit.memories] == [True, True]
    lazy, before = cbp.dask.predict(model, cut(X, 100)), model.predict(X)
    copy = pickle.loads(pickle.dumps(model))
    assert weights_of(model.partial_fit(X, y)) == weights_of(copy.partial_fit(X, y))
    assert np.array_equal(lazy.compute(), before)
    further = cbp.dask.train(cut(X, 100), y, init=model, optimizer="lbfgs", epochs=2)
    assert further.score(X, y) > model.score(X, y)


def test_the_defaults_learn():
    X, y = curve(1000)
    assert cbp.dask.train(cut(X, 300), cut(y, 700)).score(X, y) > 0.95


def test_rows_never_reach_the_client(client, monkeypatch):
    X = da.random.default_rng(0).normal(size=(60_000, 5), chunks=(20_000, 5))
    y = (X[:, 0] * 1e6).astype(int)  # whole numbers, whose distinct values are wanted
    received, gather = [], client.gather
    monkeypatch.setattr(client, "gather", lambda held: received.append(gather(held)) or received[-1])
    model = cbp.dask.train(X, y, client=client, validation=0.1, **EXACT | {"epochs": 1, "scale": "robust"})
    assert model.task == "regression"
    assert 0 < len(pickle.dumps(received)) < 60_000  # under a byte for each row, in all


SEARCH = {"epochs": 2, "effort": 0.5, "batch_size": 256}


@pytest.mark.parametrize("task", ["regression", "classification"])
@pytest.mark.parametrize("form", [{}, {"hidden": 32}], ids=["ensemble", "plain"])
def test_held_out_rows_judge_a_search(task, form):
    X, y = curve(3000)
    y = y if task == "regression" else y > 0
    model = cbp.dask.train(cut(X[:2000], 700), y[:2000], epochs=15, effort=0.5, **form)
    assert model.score(X[2000:], y[2000:]) > 0.85
    assert model.validation_score == pytest.approx(model.score(X[2000:], y[2000:]), abs=0.08)
    assert weights_of(cbp.dask.train(X[:2000], cut(y[:2000], 9), **model.options)) == weights_of(model)
    further = cbp.dask.train(
        cut(X[:2000], 700), y[:2000], init=model, validation=(cut(X[2000:], 5), y[2000:]), **SEARCH
    )
    assert further.validation_score == pytest.approx(further.score(X[2000:], y[2000:]), abs=1e-6)
    assert further.validation_score > 0.85


def test_a_search_depends_on_no_worker_and_sends_no_row_to_the_client(client, monkeypatch):
    X, y = curve(60_000)
    groups, options = np.arange(60_000) % 50, SEARCH | {"epochs": 1, "batch_size": "full", "activation": ("tanh",)}
    expected = cbp.dask.train(X, y, groups=groups, **options)
    received, gather = [], client.gather
    monkeypatch.setattr(client, "gather", lambda held: received.append(gather(held)) or received[-1])
    model = cbp.dask.train(cut(X, 100, 30_000), cut(y, 7), groups=cut(groups, 50, 999), client=client, **options)
    assert (weights_of(model), model.validation_score) == (weights_of(expected), expected.validation_score)
    # A network's weights are all that is large, and the held-out targets alone would be larger still.
    assert max(len(pickle.dumps(answer)) for answers in received for answer in answers if not is_round(answer)) < 20_000


@pytest.mark.parametrize("kind", ["numbers", "text"])
def test_tables_and_intervals_are_fitted_where_the_rows_lie(client, monkeypatch, kind):
    (X, y), (new, truth), options = coded.rows(kind, 20_000), coded.rows(kind, 2000, 2), {"effort": 0.1, "epochs": 5}
    lazy = cut(X, 100, 9000) if kind == "numbers" else dd.from_pandas(X, npartitions=3)
    expected = cbp.dask.train(lazy, y, shards=2, **options)
    received, gather = [], client.gather
    monkeypatch.setattr(client, "gather", lambda held: received.append(gather(held)) or received[-1])
    model = cbp.dask.train(lazy, cut(y, 7), shards=2, client=client, **options)
    message = pickle.dumps(received)
    assert sum(value.tobytes() in message for value in y[:200]) <= 2  # the lowest and the highest are known
    assert weights_of(model) == weights_of(expected)
    assert len(model._state.tables.sources) == 3
    assert model.validation_score == pytest.approx(model.score(new, truth), abs=0.02)
    low, high = model.predict_interval(new)
    assert np.mean((low <= truth) & (truth <= high)) == pytest.approx(0.9, abs=0.04)
    assert client.compute(cbp.dask.predict(model, lazy)).result() == pytest.approx(model.predict(X), abs=1e-4)
    further = cbp.dask.train(lazy, y, init=model, shards=2, epochs=2)
    assert further.score(new, truth) > model.score(new, truth) - 0.02


def test_missing_values_are_imputed_and_the_warning_reaches_the_client(client):
    X, y = curve()
    missing, filled = (
        np.where(np.arange(600)[:, None] * [0, 1, 0, 0] == 457, v, X) for v in (np.nan, np.median(X[:, 1]))
    )
    model = cbp.dask.train(cut(X, 100), y, **EXACT)
    for scheduler in ("threads", client):
        with pytest.warns(cbp.DataWarning, match=r"column 1 \(1 row\)"):
            predicted = cbp.dask.predict(model, cut(missing, 100)).compute(scheduler=scheduler)
        np.testing.assert_allclose(predicted, model.predict(filled))
    options = {"init": model, "optimizer": "lm", "epochs": 2}
    with pytest.warns(cbp.DataWarning, match=r"column 1 \(1 row\)") as caught:
        further = cbp.dask.train(cut(missing, 9), y, validation=(cut(missing, 500), y), client=client, **options)
    assert sum(warning.category is cbp.DataWarning for warning in caught) == 2
    assert_alike(further, cbp.train(filled, y, validation=(filled, y), **options), X)


def is_round(answer):
    return isinstance(answer, tuple) and isinstance(answer[-1], dict) and "weights" in answer[-1]


def held_out_rows(X, y, groups=None, weights=None):
    """Of each of the folds, by the user's numbers."""
    given = {name: value for name, value in cbp.train.__kwdefaults__.items() if name not in ("sample_weight", "groups")}
    data = prepare_from(DaskReader(LocalThreads(1), X, y, weights, groups, 3, 0), read_options(**given))
    folds = make_folds(with_copies_grouped(data.rows, []), 5, 5, 0, on_cluster=True)
    return [np.concatenate([shard.origin for shard in fold.held_out.shards]) for fold in folds]


@pytest.mark.parametrize(("count", "folds"), [(1, 0), (2, 2), (5, 5), (40, 5), (2000, 5)])
def test_groups_stay_whole_across_shards(count, folds):
    (X, y), groups = curve(6000), np.array([f"patient {i % count}" for i in range(6000)])
    held = held_out_rows(cut(X, 100), y, dd.from_pandas(pd.Series(groups), npartitions=7), cut(np.ones(6000), 3))
    assert len(held) == folds
    assert sum(len(set(groups[rows])) for rows in held) == (count if folds else 0)
    assert all(abs(len(rows) * folds / 6000 - 1) < 0.15 for rows in held)


def test_classes_are_even_across_shards_and_one_in_a_single_group_stays():
    X, y = curve()[0], np.repeat(["usual", "rare", "lone"], [569, 30, 1])
    assert np.ptp([(y[rows] == "rare").sum() for rows in held_out_rows(X, y)]) <= 3  # one for each shard
    held = held_out_rows(X, y, np.arange(600) // 6)
    assert np.array_equal(np.sort(np.concatenate(held)), np.arange(594))
    assert all((y[rows] == "rare").any() for rows in held)


def test_neighbouring_copies_share_a_fold_though_never_a_shard():
    X, y = (np.repeat(array, 3, axis=0) for array in curve(200))
    assert [set(np.bincount(rows // 3)) for rows in held_out_rows(cut(X, 100), y)] == [{0, 3}] * 5


def test_a_validation_fraction_holds_out_whole_groups():
    """Each row has an input of its own, so the weights that moved tell which rows were met."""
    groups, network = np.arange(100) % 20, cbp.Network([100, 2])
    options = {"init": network, "optimizer": cbp.SteepestDescent(), "epochs": 1, "validation": 0.2}
    model = cbp.dask.train(cut(np.eye(100), 30), groups < 5, groups=cut(groups, 7), **options)
    held = (model.network.weights[0] == network.weights[0]).all(axis=1)
    assert (held.sum(), len(set(groups[held])), (groups[held] < 5).sum()) == (20, 4, 5)


def test_bad_groups_are_named():
    (X, y), groups, weights = curve(), np.where(np.isin(np.arange(600), [130, 457]), np.nan, 1), np.ones(600)
    weights[130] = 0
    with pytest.raises(ValueError, match="groups has a missing value in row 457"):
        cbp.dask.train(cut(X, 100), y, groups=cut(groups, 50, 400), sample_weight=weights, **EXACT)
    with pytest.raises(ValueError, match="X has 600 rows, but groups has 599"):
        cbp.dask.train(cut(X, 100), y, groups=groups[1:], **EXACT)


def test_the_current_client_is_used_and_its_workers_share_the_rounds(client):
    X, y = curve()
    with client.as_current(), distributed.get_task_stream(client) as stream:
        cbp.dask.train(da.from_array(X), y, **EXACT)
    last = sorted(stream.data, key=lambda task: task["startstops"][-1]["stop"])[-8:]
    assert len({task["worker"] for task in last}) == 2


def test_kernel_threads_stay_within_the_allowance(client):
    def threads(_, count):
        return count

    assert Cluster(client, 8).work(threads, range(2)) == [1, 1]
    assert LocalThreads(2).work(threads, range(2)) == [1, 1]
    cores = cbp._utils.threads.count(2)
    with start_cluster(1, 2) as cluster, distributed.Client(cluster, set_as_default=False) as roomy:
        assert Cluster(roomy, None).work(threads, range(1)) == [cores]
        assert Cluster(roomy, None).work(threads, range(2)) == [1, 1]
        assert Cluster(roomy, 1).work(threads, range(1)) == [1]


def damaged(kind):
    X, y = curve()
    weights, options = np.ones(600), {}
    if kind == "infinite X":
        X[[457, 458, 459, 590], 2] = np.inf
        weights[440] = 0
    elif kind == "missing y":
        y[[457, 590]] = np.nan
    elif kind == "negative weight":
        weights[457] = -1
    elif kind == "no weight":
        weights[:] = 0
    elif kind == "short y":
        y, weights = y[:-1], weights[:-1]
    elif kind == "one class":
        y = np.full(600, "a")
    elif kind == "text beside numbers":
        y = np.array([1] * 300 + ["a"] * 300, dtype=object)
    elif kind == "unclear task":
        y = np.arange(600) // 100 + 3
    elif kind == "unreachable y":
        options = {"output_activation": "sigmoid"}
    elif kind == "infinity in validation":
        options = {"validation": (np.where(np.arange(600)[:, None] == 457, np.inf, X), y)}
    elif kind == "no class weight":
        y, options = y > 0, {"class_weight": {False: 0, True: 0}}
    return X, y, weights, QUICK | options


@pytest.mark.parametrize(
    "kind",
    [
        *("infinite X", "missing y", "negative weight", "no weight", "short y", "one class", "text beside numbers"),
        *("unclear task", "unreachable y", "infinity in validation", "no class weight"),
    ],
)
def test_errors_are_those_of_one_machine(client, kind):
    X, y, weights, options = damaged(kind)
    with pytest.raises(ValueError, match=r"X|y|weight") as expected:
        cbp.train(X, y, sample_weight=weights, **options)
    lazy = cut(X, 100, 300, 400), cut(y, 300, 450)
    with pytest.raises(ValueError, match=r"X|y|weight") as raised:
        cbp.dask.train(*lazy, sample_weight=cut(weights, 9), client=client if "in" in kind else None, **options)
    assert str(raised.value) == str(expected.value)


def test_errors_in_frames_name_the_column_and_row():
    frame, y = table()
    model = cbp.train(frame, y, **QUICK)
    with pytest.raises(ValueError, match=r"column 'key'.*identifier"):
        cbp.dask.train(dd.from_pandas(frame.assign(key=[f"k{i}" for i in range(600)]), npartitions=60), y, **QUICK)
    with pytest.raises(ValueError, match="different orders"):
        cbp.dask.train(dd.from_pandas(frame, 1), dd.from_pandas(y[::-1], 1, sort=False), **QUICK)
    lazy = dd.from_pandas(frame.assign(y=y), npartitions=2)
    with pytest.raises(ValueError, match="training's order"):
        cbp.dask.train(lazy[["a"]], lazy[["b", "y"]], validation=(lazy[["a"]], lazy[["y", "b"]]), **QUICK)
    frame.loc[457, "b"] = np.inf
    lazy = dd.from_pandas(frame, npartitions=3)
    with pytest.raises(ValueError, match="column 'b', row 457;"):
        cbp.dask.train(lazy, y, **QUICK)
    with pytest.raises(ValueError, match="column 'b', row 57 of partition 2;"):
        cbp.dask.predict(model, lazy).compute()
    with pytest.raises(ValueError, match=r"lacks.*'town'"):
        cbp.dask.predict(model, lazy.drop(columns="town"))


def test_prediction_is_lazy_and_names_the_users_row():
    X, y = curve()
    model = cbp.train(X, y, **QUICK)
    X[457, 1] = np.inf
    lazy = cbp.dask.predict(model, cut(X, 100, 400))
    assert lazy.chunks == ((100, 300, 200),)
    with pytest.raises(ValueError, match="column 1, row 457"):
        lazy.compute()
    with pytest.raises(ValueError, match="3 columns"):
        cbp.dask.predict(model, cut(X[:, :3]))


@pytest.mark.parametrize("option", [{"shuffle": False}, {"shards": 0}, {"client": "here"}, {"epochs": -1}])
def test_bad_options_are_refused_by_name(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        cbp.dask.train(*curve(), **option)


def test_an_unknown_option_is_refused_by_name():
    with pytest.raises(TypeError, match="epoch"):
        cbp.dask.train(*curve(), epoch=3)


def test_divergence_is_reported():
    with pytest.raises(cbp.DivergedError):
        cbp.dask.train(*curve(), **QUICK | {"optimizer": cbp.SGD(1e6)})


def test_a_checkpoint_resumes_within_an_epoch_and_elsewhere(client, tmp_path):
    X, y = curve(1500)
    options = QUICK | {"batch_size": 2, "epochs": 1}  # rounds long enough for their momentum
    expected = cbp.dask.train(X, y, **options)
    options["checkpoint"] = tmp_path / "fit"
    assert cbp.dask.train(X, y, max_time=1e-9, **options).history.stop_reason == "max_time"
    with pytest.raises(ValueError, match="other data"):
        cbp.dask.train(X + 1, y, **options)
    resumed = cbp.dask.train(cut(X, 100), y, client=client, **options)
    assert (weights_of(resumed), resumed.history.loss) == (weights_of(expected), expected.history.loss)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_ctrl_c_gives_the_model_so_far_and_a_checkpoint(client, tmp_path):
    X, y = curve()
    options = QUICK | {"epochs": 40, "checkpoint": tmp_path / "fit"}
    ctrl_c = threading.Timer(0.005, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    with pytest.raises(cbp.Interrupted) as raised:
        cbp.dask.train(X, y, client=client, callback=lambda epoch: epoch.index == 1 and ctrl_c.start(), **options)
    assert 2 <= len(raised.value.model.history.loss) < 40
    resumed = cbp.dask.train(X, y, **options)
    assert weights_of(resumed) == weights_of(cbp.dask.train(X, y, **options | {"checkpoint": None}))


def test_a_killed_worker_changes_nothing(client):
    X, y = curve()
    options = QUICK | {"validation": 0.2, "batch_size": 150, "sample_weight": cut(np.linspace(1, 2, 600), 7)}
    victim, pid = next(iter(client.run(os.getpid).items()))

    def kill(epoch):
        if epoch.index == 0:
            os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))

    model = cbp.dask.train(cut(X, 100, 400), cut(y, 250), client=client, callback=kill, **options)
    assert victim not in client.nthreads()
    assert weights_of(model) == weights_of(cbp.dask.train(X, y, **options))
    client.wait_for_workers(2)


def test_prediction_takes_a_mapping_of_columns():
    columns = {"a": [0.0, 1.0, 2.0], "b": [1.0, 0.0, 4.0]}
    model = cbp.train(columns, [0.5, 1.5, 2.5], hidden=2, epochs=1)
    assert cbp.dask.predict(model, columns).compute(scheduler="threads").tolist() == model.predict(columns).tolist()


@pytest.mark.skipif(not _kernels.load("float32").BFLOAT16, reason="these kernels cannot emulate bfloat16")
def test_bfloat16_is_used_only_if_every_worker_has_it(client):
    def pretend(addresses, dask_worker):
        from cbp import _kernels

        vars(_kernels).setdefault("truth", _kernels.has_bfloat16)
        _kernels.has_bfloat16 = _kernels.truth if addresses is None else lambda: dask_worker.address in addresses

    def train(precision):
        options = QUICK | {"hidden": (32, 32), "epochs": 1, "batch_size": 256, "precision": precision}
        return cbp.dask.train(cut(X, 1000), y, client=client, **options)

    (X, y), addresses = curve(2000), list(client.nthreads())
    full = train("full")
    try:
        for count, used in ((1, "full"), (2, "bfloat16")):
            client.run(pretend, addresses[:count])
            model = train("bfloat16")
            assert model.options["precision"] == used
            assert (weights_of(model) == weights_of(full)) == (used == "full")
            np.testing.assert_allclose(model.predict(X), full.predict(X), atol=0.05)
    finally:
        client.run(pretend, None)
