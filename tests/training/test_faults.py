"""Ctrl-C, divergence, users' exceptions, impossible sizes, malformed matrices and leaks."""

import gc
import os
import pickle
import signal
import sys
import threading
import time

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from oracle import HIDDEN
from processes import script

import cbp
from cbp._training import loop
from cbp._utils import threads

X = np.random.default_rng(0).normal(size=(200, 3))
y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]
SOLVERS = ["sgd", "adam", "steepest_descent", "rprop", "lbfgs", "lm", "bayesian_lm"]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and /proc")


def thread_count():
    """Where the system tells, the kernels' threads count too."""
    return len(os.listdir("/proc/self/task")) if sys.platform == "linux" else threading.active_count()


@pytest.fixture
def no_thread_left(monkeypatch):
    monkeypatch.setattr(threads, "default_count", lambda: 2)
    cbp.train(X, y, hidden=2, optimizer="lm", epochs=1)  # BLAS starts its own threads when it is loaded
    before = thread_count()
    yield
    for _ in range(200):  # a thread stays listed for a moment after its last instruction
        if thread_count() > before:
            time.sleep(0.01)
    assert thread_count() <= before
    assert not threads.working.callers


@pytest.fixture
def ctrl_c(monkeypatch, no_thread_left):
    """Sends a real SIGINT so many seconds into the next run. Returns a list for the processor time at that moment."""
    sent, timers, drive = [], [], loop.Run.drive

    def send():
        sent.append(time.process_time())
        os.kill(os.getpid(), signal.SIGINT)

    def drive_once(*arguments, **options):
        monkeypatch.setattr(loop.Run, "drive", drive)
        timers[0].start()
        drive(*arguments, **options)

    def arm(seconds):
        timers.append(threading.Timer(seconds, send))
        monkeypatch.setattr(loop.Run, "drive", drive_once)
        return sent

    yield arm
    timers[0].cancel()


@posix_only
@pytest.mark.parametrize("optimizer", SOLVERS)
@pytest.mark.parametrize("several", [{}, {"ensemble": 2, "validation": 0.2}])
def test_ctrl_c_gives_the_model_so_far(ctrl_c, optimizer, several):
    rows = np.random.default_rng(0).normal(size=(5000, 3))
    targets = np.sin(rows[:, 0]) + np.abs(rows[:, 1])
    ctrl_c(0.2)
    with pytest.raises(cbp.Interrupted) as caught:
        cbp.train(rows, targets, hidden=20, activation="tanh", optimizer=optimizer, epochs=10**9, **several)
    model = pickle.loads(pickle.dumps(cbp.Interrupted(caught.value.model))).model  # Dask would add the traceback
    assert isinstance(caught.value, KeyboardInterrupt)
    assert model.history.stop_reason == "interrupted"
    assert np.isfinite(model.predict(rows)).all()
    assert len(model.history.validation_loss) == (len(model.history.loss) if several else 0)
    assert cbp.train(rows, targets, init=model, optimizer="lm", epochs=10).score(rows, targets) > 0.9


@posix_only
@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": "sgd", "batch_size": 1},
        {"optimizer": "adam", "batch_size": 256},
        {"optimizer": "adam", "batch_size": "full"},
        {"optimizer": "rprop"},
        {"optimizer": "lbfgs"},
        {"optimizer": "lm", "hidden": (40, 40)},
    ],
    ids=str,
)
def test_ctrl_c_lands_inside_a_long_epoch(ctrl_c, options):
    """The epoch would take minutes. Processor time, unlike the clock, does not depend on what else runs."""
    rows = np.random.default_rng(0).random((400_000, 2))
    sent = ctrl_c(0.1)
    with pytest.raises(cbp.Interrupted) as caught:
        cbp.train(rows, rows[:, 0], epochs=1, **{"hidden": (1000, 1000)} | options)
    assert time.process_time() - sent[0] < 2 * 0.5
    assert caught.value.model.history.loss == []
    assert np.isfinite(caught.value.model.predict(rows[:5])).all()


@pytest.mark.usefixtures("no_thread_left")
@pytest.mark.parametrize(("optimizer", "nth"), [("lm", 1), ("adam", 1), ("lbfgs", 1), ("lbfgs", 3)])
def test_ctrl_c_just_as_a_thread_starts(monkeypatch, optimizer, nth):
    start, started = threading.Thread.start, []

    def interrupted_start(thread):
        started.append(start(thread))
        if len(started) == nth:
            raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", interrupted_start)
    monkeypatch.setattr(loop, "SHORTEST_TURN", 0)
    monkeypatch.setattr(loop, "LONGEST_TURN", np.inf)
    with pytest.raises(cbp.Interrupted):
        cbp.train(X, y, hidden=20, optimizer=optimizer, epochs=1000, ensemble=2)


@pytest.mark.usefixtures("no_thread_left")
def test_ctrl_c_while_the_data_is_read_is_a_plain_interrupt():
    class Slow:
        def __array__(self, dtype=None, copy=None):
            signal.default_int_handler(signal.SIGINT, None)

    with pytest.raises(KeyboardInterrupt) as caught:
        cbp.train(Slow(), y)
    assert not isinstance(caught.value, cbp.Interrupted)


class Mine(Exception):
    pass


def fail(_):
    raise Mine


@pytest.mark.usefixtures("no_thread_left")
@pytest.mark.parametrize("ensemble", [1, 4])
@pytest.mark.parametrize(
    "options",
    [
        *[{"optimizer": name, "callback": lambda epoch: epoch.index == 3 and fail(epoch)} for name in SOLVERS],
        {"optimizer": cbp.Adam(schedule=fail)},
        {"optimizer": cbp.SGD(schedule=lambda done: 1 if done < 0.5 else fail(done))},
    ],
)
def test_a_users_exception_comes_out_clean(options, ensemble):
    with pytest.raises(Mine) as caught:
        cbp.train(X, y, hidden=30, epochs=20, ensemble=ensemble, **options)
    assert caught.value.__context__ is None


@pytest.mark.parametrize("factor", [np.nan, np.inf, -1, None, "fast", [1, 2], 1j])
def test_a_schedules_bad_factor_is_named(factor):
    with pytest.raises(ValueError, match="schedule"):
        cbp.train(X, y, hidden=3, epochs=1, optimizer=cbp.SGD(schedule=lambda _: factor))


def keeps_denormals():
    return sys.float_info.min / 4 * 4 == sys.float_info.min


@pytest.mark.parametrize("optimizer", [*SOLVERS, "schedule"])
def test_the_floating_point_mode_is_the_callers(optimizer):
    seen, errors = [], np.geterr()

    def look(_):
        seen.append(keeps_denormals() and np.geterr() == errors)
        return 1

    optimizer = cbp.SGD(schedule=look) if optimizer == "schedule" else optimizer
    model = cbp.train(X, y, hidden=4, epochs=2, optimizer=optimizer, callback=look)
    for answer in (model.predict, model.jacobian, model.activations, model.network.forward):
        look(answer(X))
        look(answer(X[:1]))
    with pytest.raises(cbp.DivergedError):
        cbp.train(X, y, hidden=4, epochs=9, optimizer=cbp.SGD(1e30))
    look(None)
    assert all(seen)


@pytest.mark.parametrize("activation", HIDDEN)
@pytest.mark.parametrize("validation", [None, 0.2])
@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": cbp.SGD(1e4), "batch_size": 1},
        {"optimizer": cbp.SGD(1e4, 0.9), "batch_size": 8},
        {"optimizer": cbp.Adam(1e30)},
        {"optimizer": cbp.SteepestDescent(1e4)},
        {"optimizer": cbp.RProp(1e30, 1e30)},
    ],
)
def test_too_long_a_step_is_a_diverged_error(options, validation, activation):
    with pytest.raises(cbp.DivergedError, match=r"learning_rate|max_step"):
        cbp.train(X, y, hidden=5, activation=activation, epochs=300, dtype="float32", validation=validation, **options)


@pytest.mark.parametrize("optimizer", SOLVERS)
@pytest.mark.parametrize("activation", HIDDEN)
@pytest.mark.parametrize("validation", [None, 0.2])
def test_a_start_that_overflows_is_a_diverged_error(optimizer, activation, validation):
    network = cbp.Network([3, 5, 1], activation, "identity")
    network.weights[1] *= 1e200
    with pytest.raises(cbp.DivergedError, match="scale"):
        cbp.train(X, y, init=network, optimizer=optimizer, epochs=3, validation=validation)


@pytest.mark.parametrize(
    "ending", [{"epochs": 1}, {"epochs": 9, "callback": lambda _: True}, {"epochs": 9, "goal": 99}]
)
@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": cbp.SGD(1e25), "dtype": "float32"},
        {"optimizer": cbp.Adam(1e200), "dtype": "float64"},
        {"optimizer": cbp.Adam(30), "dtype": "float32", "loss": "poisson"},
    ],
)
def test_a_last_step_that_makes_the_outputs_overflow_is_noticed(options, ending):
    with pytest.raises(cbp.DivergedError):
        cbp.train(X, np.abs(y), hidden=30, activation="relu", batch_size="full", **options, **ending)


def test_a_weight_beyond_float32_is_noticed_behind_a_saturated_unit():
    network, optimizer = cbp.Network([1, 1], bias=False, dtype="float32"), cbp.SteepestDescent(1e45)
    with pytest.raises(cbp.DivergedError):
        cbp.train([-1, 1], [0, 1], init=network, optimizer=optimizer, epochs=2)


def test_large_weights_alone_are_no_divergence():
    network = cbp.Network([3, 5, 5, 1], "tanh", "identity", dtype="float32")
    network.weights[0] *= 1e12
    assert np.isfinite(cbp.train(X, y, init=network, optimizer=cbp.Adam(), epochs=2).predict(X)).all()


@pytest.mark.parametrize("optimizer", [cbp.SteepestDescent(1e200, adaptive=True), cbp.LBFGS(), "lm"])
def test_a_trial_step_that_overflows_is_taken_back(optimizer):
    network = cbp.Network([3, 1], output_activation="exp")
    model = cbp.train(X * 5, np.exp(X[:, 0] + 6), init=network, optimizer=optimizer, epochs=20)
    assert np.all(np.diff(model.history.loss) <= 0)
    assert np.isfinite(model.predict(X * 5)).all()


@linux_only
def test_impossible_sizes_are_refused_under_a_memory_cap():
    code = """
        import resource
        X = np.random.default_rng(0).normal(size=(50, 3))
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
        for options in [
            {"hidden": (30_000, 30_000)},
            {"hidden": (9_000, 9_000), "optimizer": "lbfgs"},
            {"hidden": 2**31}, {"hidden": (2**32, 2**32)}, {"hidden": (2**63, 2**63)}, {"hidden": 10**30},
            {"hidden": 1900, "optimizer": "lm"},
            {"hidden": (500, 500), "optimizer": cbp.LBFGS(memory=1000)},
            {"hidden": 4, "ensemble": 10**6},
            {"hidden": 4, "restarts": 2**64},
        ]:
            try:
                cbp.train(X, X[:, 0], epochs=1, **options)
            except cbp.TooLargeError:
                pass
            else:
                print(options)
        print(len(cbp.train(X, X[:, 0], hidden=4, batch_size=2**70, epochs=2**70, threads=2**70, goal=99).history.loss))
    """
    assert script(code, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1") == "1\n"


def set_item(name, position, value):
    return lambda matrix: getattr(matrix, name).__setitem__(position, value)


@pytest.mark.parametrize(
    ("form", "spoil"),
    [
        *[
            (form, spoil)
            for form in ("csr", "csc")
            for spoil in (
                set_item("indices", 5, 10**6),
                set_item("indices", 5, -1),
                set_item("indptr", 0, 1),
                set_item("indptr", 1, 10**6),
                set_item("indptr", 2, -5),
                set_item("indptr", -1, 10**6),
                lambda matrix: setattr(matrix, "data", matrix.data[:-9]),
                lambda matrix: setattr(matrix, "indptr", matrix.indptr[:-1]),
            )
        ],
        ("coo", set_item("row", 5, 10**6)),
        ("coo", set_item("col", 5, -1)),
    ],
)
def test_a_malformed_sparse_matrix_is_refused(form, spoil):
    matrix = scipy.sparse.csr_array(X).asformat(form)
    model = cbp.train(matrix, y, hidden=3, epochs=1)
    spoil(matrix)
    for call in (model.predict, model.network.forward, lambda rows: cbp.train(rows, y, hidden=3, epochs=1)):
        with pytest.raises(ValueError, match="X is a malformed sparse matrix"):
            call(matrix)


def test_unsorted_and_repeated_sparse_entries_are_added_up():
    matrix = scipy.sparse.csr_array(([1.0, 2.0, 3.0], [2, 0, 2], [0, 3]), shape=(1, 3))
    model = cbp.train(X, y, hidden=3, epochs=1)
    assert_array_equal(model.predict(matrix), model.predict(scipy.sparse.csr_array([[2.0, 0, 4]])))
    assert matrix.indices.tolist() == [2, 0, 2]


@linux_only
@pytest.mark.usefixtures("no_thread_left")
def test_thousands_of_fits_leak_nothing():
    rows, targets = X[:20].copy(), y[:20].copy()

    def fits(rounds):
        for _ in range(rounds):
            for optimizer in SOLVERS:
                cbp.train(rows, targets, hidden=12, optimizer=optimizer, epochs=1, threads=1).predict(rows)
            with pytest.raises(cbp.DivergedError):
                cbp.train(rows, targets, hidden=12, optimizer=cbp.SGD(1e30), epochs=3)
        gc.collect()
        with open("/proc/self/statm") as file:
            resident = int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        return np.array([resident, sys.getallocatedblocks(), sys.getrefcount(rows), len(os.listdir("/proc/self/fd"))])

    before = fits(20)
    assert np.all(fits(250) - before <= [2e6, 1000, 0, 0])


def test_a_model_does_not_keep_its_data():
    rows = X.copy()
    references = sys.getrefcount(rows)
    gc.disable()  # large data must go at once, without waiting for a collection
    try:
        models = [cbp.train(rows, y, hidden=3, optimizer=name, epochs=2, validation=0.2) for name in SOLVERS]
        assert (sys.getrefcount(rows), len(models)) == (references, 7)
    finally:
        gc.enable()
