"""The thread count: its default, its sharing, and that results do not depend on it."""

import importlib.util
import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_allclose, assert_array_equal
from processes import script

import cbp
from cbp._nn.predictor import QUICK_ITEMS
from cbp._solvers.minibatch import MiniBatchSolver
from cbp._training import loop
from cbp._utils import cgroup, threads

X = np.random.default_rng(0).normal(size=(1500, 12))
y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: 8)
    monkeypatch.setattr(threads, "cgroup_quota", lambda: math.inf)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


def default():
    return cbp.info()["threads"]


@pytest.mark.usefixtures("eight_cores")
@pytest.mark.parametrize(("value", "count"), [("3", 3), ("2,4", 2), ("64", 8), ("", 8), ("0", 8), ("many", 8)])
def test_the_default_follows_omp_num_threads(monkeypatch, value, count):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert default() == count
    assert threads.count(5) == 5


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no affinity here")
def test_the_default_follows_affinity(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    allowed = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, {min(allowed)})
        assert default() == threads.count(4) == 1
    finally:
        os.sched_setaffinity(0, allowed)


def fake_root(root, membership, files):
    for name, text in {"proc/self/cgroup": membership, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return root


@pytest.mark.usefixtures("eight_cores")
@pytest.mark.parametrize(
    ("membership", "files", "count"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "400000 100000", "c/cpu.max": "1 100000"}, 2),
        ("3:cpu,cpuacct:/a", {"cpu/a/cpu.cfs_quota_us": "400000", "cpu/a/cpu.cfs_period_us": "100000"}, 4),
        ("3:cpu:/docker/unseen", {"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "50000"}, 2),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
        ("", {}, 8),
    ],
)
def test_the_default_follows_a_cgroup_quota(monkeypatch, tmp_path, membership, files, count):
    monkeypatch.setattr(threads, "cgroup_quota", lambda: cgroup.cgroup_quota(fake_root(tmp_path, membership, files)))
    assert default() == count


@pytest.mark.parametrize(
    ("membership", "files", "size"),
    [
        ("0::/a/b", {"a/memory.max": "5000", "a/b/memory.max": "max"}, 5000),
        ("4:memory:/a", {"memory/a/memory.limit_in_bytes": "7000"}, 7000),
        ("0::/", {}, math.inf),
    ],
)
def test_a_cgroups_memory_limit_is_seen(tmp_path, membership, files, size):
    assert cgroup.cgroup_memory(fake_root(tmp_path, membership, files)) == size


@pytest.mark.usefixtures("eight_cores")
def test_threadpoolctl_sees_and_limits_the_default(monkeypatch):
    assert [pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "cbp"] == [8]
    with threadpoolctl.threadpool_limits(3, "cbp"):
        with threadpoolctl.threadpool_limits(1):
            assert default() == 1
        assert default() == 3
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    assert default() == 5


@pytest.mark.usefixtures("eight_cores")
@pytest.mark.parametrize("optimizer", list(cbp.optimizers.NAMED))
@pytest.mark.parametrize("several", [{}, {"restarts": 3}, {"ensemble": 3}])
def test_any_thread_count_gives_the_same_model(monkeypatch, optimizer, several):
    monkeypatch.setattr(loop, "SHORTEST_TURN", 0)
    monkeypatch.setattr(loop, "LONGEST_TURN", math.inf)  # side by side, however busy the machine
    options = {"hidden": 8 if "lm" in optimizer else (48, 48), "optimizer": optimizer, "epochs": 5, "validation": 0.1}
    options |= {"dropout": 0.1, "batch_size": 256} if optimizer in ("sgd", "adam") else {}
    alone, *others = (cbp.train(X, y, threads=count, **options, **several) for count in (1, 2, 5))
    tolerance = 1e-7 if "l" in optimizer else 0  # LM and L-BFGS call BLAS
    for model in others:
        assert_allclose(model.predict(X), alone.predict(X), rtol=0, atol=tolerance)
        assert_allclose(model.history.loss, alone.history.loss, rtol=tolerance)


@pytest.fixture
def turns(monkeypatch):
    """The Python thread and the thread count of each turn of a mini-batch solver."""
    seen, advance = [], MiniBatchSolver.advance

    def spy(solver, count):
        seen.append((threading.get_ident(), count))
        return advance(solver, count)

    monkeypatch.setattr(MiniBatchSolver, "advance", spy)
    return seen


def small_fit(**options):
    return cbp.train(X, y, hidden=16, optimizer=cbp.Adam(), epochs=4, **options)


@pytest.mark.usefixtures("eight_cores")
def test_members_train_side_by_side(monkeypatch, turns):
    monkeypatch.setattr(loop, "SHORTEST_TURN", 0)
    monkeypatch.setattr(loop, "LONGEST_TURN", math.inf)
    small_fit(ensemble=4)
    assert [count for _, count in turns] == [8] * 4 + [2] * 12


@pytest.mark.usefixtures("eight_cores")
def test_concurrent_fits_share_the_cores(turns):
    meeting = threading.Barrier(4, timeout=60)
    with ThreadPoolExecutor(4) as pool:
        models = list(pool.map(lambda _: small_fit(callback=lambda _: meeting.wait()), range(4)))
    assert [count for _, count in turns[4:]] == [2] * 12
    assert_array_equal(models[0].predict(X), small_fit().predict(X))
    assert turns[-1][1] == 8


@pytest.mark.usefixtures("eight_cores")
def test_concurrent_predictions_share_the_cores(monkeypatch):
    model, meeting, shares, share = (
        cbp.train(X, y, hidden=(128, 128), epochs=0),
        threading.Barrier(4),
        [],
        threads.share,
    )

    def spy(most):
        meeting.wait(5)
        shares.append(share(most))
        meeting.wait(5)
        return shares[-1]

    monkeypatch.setattr(threads, "share", spy)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.predict, [np.tile(X, (QUICK_ITEMS // X.size + 1, 1))] * 4))
    assert shares == [2] * 4


@pytest.mark.usefixtures("eight_cores")
def test_a_fit_within_a_callback_has_all_the_cores(turns):
    small_fit(callback=lambda _: small_fit())
    assert {count for _, count in turns} == {8}


def test_many_python_threads_use_one_model():
    model = cbp.train(X, y, hidden=(64, 64), ensemble=2, epochs=1)
    questions = [(ask, rows) for ask in (model.predict, model.jacobian) for rows in (X[:1], X[:40], X[:700])] * 8
    questions += [(lambda rows: cbp.train(rows, y, init=model, epochs=1).predict(X), X)] * 4
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda question: question[0](question[1]), questions))
    for (ask, rows), answer in zip(questions, answers, strict=True):
        assert_array_equal(answer, ask(rows))


def test_blas_gets_its_threads_back_after_fits_on_any_thread():
    """Afterwards any thread must still be able to limit it."""
    code = """
        import scipy.linalg, threadpoolctl
        from concurrent.futures import ThreadPoolExecutor
        def counts():
            return [pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]
        def fit(optimizer):
            cbp.train(X, np.sin(X[:, 0]), hidden=8, optimizer=optimizer, epochs=30, restarts=2)
        X, before = np.random.default_rng(0).normal(size=(300, 4)), counts()
        fit("lm")
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(fit, ["lm", "lbfgs"] * 4))
            assert counts() == before
            pool.submit(threadpoolctl.threadpool_limits, 1).result()
            print(set(counts()) <= {1})
    """
    assert script(code, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="2") == "True\n"


WORK = """
        X = np.random.default_rng(0).normal(size=(2000, 12))
        def work():
            return b"".join(
                cbp.train(X, X[:, 0] ** 2, hidden=hidden, optimizer=name, epochs=3, ensemble=2).predict(X).tobytes()
                for name, hidden in [("adam", (128, 128)), ("lm", 8), ("lbfgs", 8)]
            )
        def agree(first, second):
            return np.allclose(np.frombuffer(first), np.frombuffer(second), atol=1e-7)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
def test_a_child_forked_during_a_fit_trains_and_predicts():
    code = """
        import os, signal, threading
        expected, running, done = work(), threading.Event(), threading.Event()
        options = {"epochs": 10**9, "callback": lambda _: running.set() or done.is_set()}
        threading.Thread(target=lambda: cbp.train(X, X[:, 0] ** 2, hidden=64, optimizer="rprop", **options)).start()
        running.wait()
        if not (child := os.fork()):
            signal.alarm(120)
            os._exit(0 if agree(work(), expected) and cbp._utils.threads.share(2) == 2 else 1)
        done.set()
        print(os.waitpid(child, 0)[1])
    """
    assert script(WORK + code, OMP_NUM_THREADS="2") == "0\n"


def test_beside_torch():
    if not importlib.util.find_spec("torch"):
        pytest.skip("torch is not installed")
    code = """
        expected = work()
        import torch
        square = torch.ones(300, 300)
        assert (square @ square)[0, 0] == 300
        print(agree(work(), expected), bool((square @ square)[0, 0] == 300))
    """
    assert script(WORK + code, OMP_NUM_THREADS="2") == "True True\n"
