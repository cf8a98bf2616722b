"""Levenberg–Marquardt on noise-free Friedman #1: cbp beside a vectorised NumPy LM and SciPy's least_squares.

    python benchmarks/levenberg.py [--seeds 5] [--threads N]

All three start from the same weights, on the same standardised data.
"""

import argparse
import time

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve
from scipy.optimize import least_squares
from threadpoolctl import threadpool_limits

import cbp

ROWS, INPUTS, HIDDEN, STEPS = 2000, 5, 20, 300
TARGET_RMSE = 2e-3


def friedman(seed):
    """Training and test rows."""
    X = np.random.default_rng(seed).random((2, ROWS, INPUTS))
    a, b, c, d, e = np.moveaxis(X, 2, 0)
    y = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
    return X[0], y[0], X[1], y[1]


def fit(X, y, seed, threads, epochs=STEPS, goal=None):
    options = {"epochs": epochs, "goal": goal, "seed": seed, "threads": threads, "progress": False}
    return cbp.train(X, y, hidden=HIDDEN, activation="tanh", optimizer="lm", **options)


class NumpyNetwork:
    """Residuals and their Jacobian, for weights in cbp's order."""

    def __init__(self, X, y):
        self.inputs = np.c_[(X - X.mean(axis=0)) / X.std(axis=0), np.ones(len(X))]
        self.targets, self.split = (y - y.mean()) / y.std(), (INPUTS + 1) * HIDDEN

    def hidden(self, w):
        return np.tanh(self.inputs @ w[: self.split].reshape(-1, HIDDEN))

    def residuals(self, w):
        return self.hidden(w) @ w[self.split : -1] + w[-1] - self.targets

    def jacobian(self, w):
        """Built transposed, so that each product runs along all the rows."""
        hidden, rows = np.ascontiguousarray(self.hidden(w).T), np.empty((len(w), ROWS))
        delta = (1 - hidden * hidden) * w[self.split : -1, None]
        np.multiply(self.inputs.T.copy()[:, None], delta, out=rows[: self.split].reshape(-1, HIDDEN, ROWS))
        rows[self.split : -1], rows[-1] = hidden, 1
        return rows.T


def numpy_steps(network, w, steps):
    """Returns the mean loss after them."""
    damping, e, identity = 1e-3, network.residuals(w), np.eye(len(w))
    for _ in range(steps):
        J = network.jacobian(w)
        curvature, gradient = J.T @ J, J.T @ e
        while damping <= 1e10:
            try:
                trial = w - cho_solve(cho_factor(curvature + damping * identity, check_finite=False), gradient)
            except LinAlgError:
                trial = w
            residuals = network.residuals(trial)
            if residuals @ residuals < e @ e:
                w, e, damping = trial, residuals, damping / 10
                break
            damping *= 10
    return e @ e / 2 / ROWS


class Finished(Exception):
    pass


def scipy_fit(network, w, method, goal, patience):
    """Returns whether it reached the mean loss `goal` within `patience` seconds."""
    deadline = time.perf_counter() + patience

    def residuals(w):
        e = network.residuals(w)
        if (reached := e @ e / 2 / ROWS <= goal) or time.perf_counter() > deadline:
            raise Finished(reached)
        return e

    try:
        least_squares(residuals, w, network.jacobian, method=method, ftol=1e-15, xtol=1e-15, gtol=1e-15)
    except Finished as finished:
        return finished.args[0]
    return False


def timed(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def compare(seed, threads, patience):
    """One seed's figures. NumPy's step is timed on one thread and on all, and the better counts."""
    X, y, test_X, test_y = friedman(seed)
    network, start = NumpyNetwork(X, y), fit(X, y, seed, threads, epochs=0).network.parameters
    few = fit(X, y, seed, threads, epochs=5).history.loss[-1]
    np.testing.assert_allclose(numpy_steps(network, start, 5), few, rtol=1e-6, err_msg="the two take other steps")
    seconds, model = timed(fit, X, y, seed, threads)
    steps = len(model.history.loss)
    figures = {"rmse": np.sqrt(np.mean((model.predict(test_X) - test_y) ** 2)) / test_y.std(), "step": seconds / steps}
    for count in {1, threads}:
        with threadpool_limits(count, "blas"):
            step = timed(numpy_steps, network, start, steps)[0] / steps
        figures["numpy step"] = min(step, figures.get("numpy step", np.inf))

    goal = max(TARGET_RMSE**2 / 2, model.history.loss[-1])
    figures["fit"] = timed(fit, X, y, seed, threads, goal=goal)[0]
    with threadpool_limits(1, "blas"):  # its factorisations are too small to gain from more
        for method in ("trf", "lm"):
            figures[method], reached = timed(scipy_fit, network, start, method, goal, patience)
            if not reached:
                print(f"  seed {seed}: SciPy's {method} stopped short of the error, so its time is a lower bound")
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=cbp.info()["threads"])
    parser.add_argument("--patience", type=float, default=8, help="the most seconds for each SciPy fit")
    arguments = parser.parse_args()
    print(f"Friedman #1, {ROWS} rows, {INPUTS}-{HIDDEN}-1 tanh; {cbp.info()['isa']}, {arguments.threads} thread(s)")
    runs = [compare(seed, arguments.threads, arguments.patience) for seed in range(arguments.seeds)]
    median = {name: np.median([run[name] for run in runs]) for name in runs[0]}
    each = ", ".join(f"{run['rmse']:.1e}" for run in runs)
    print(f"Relative test RMSE after {STEPS} steps: median {median['rmse']:.1e} ({each})")
    print(f"{'Medians':48} {'cbp':>9} {'peer':>9} {'ratio':>7}")
    for title, ours, theirs in [
        ("one step, beside NumPy", "step", "numpy step"),
        (f"to a training RMSE of {TARGET_RMSE}, beside SciPy's trf", "fit", "trf"),
        (f"to a training RMSE of {TARGET_RMSE}, beside SciPy's lm", "fit", "lm"),
    ]:
        times = f"{1e3 * median[ours]:6.1f} ms {1e3 * median[theirs]:6.1f} ms"
        print(f"{title:48} {times} {median[theirs] / median[ours]:6.1f}x")


if __name__ == "__main__":
    main()
