"""Times cbp.sklearn's MLP beside scikit-learn's, with default settings and float64 input. Run it on an idle machine.

Each library runs in a process of its own, so that neither's idle threads disturb the other. scikit-learn gets the
better of one BLAS thread and all of them. The exit status is 1 if `fit` is less than 6 times as fast.
"""

import importlib
import multiprocessing
import statistics
import sys
import timeit
import warnings
from concurrent.futures import ProcessPoolExecutor

from sklearn.datasets import load_digits, make_classification
from threadpoolctl import threadpool_limits

TARGET = 6
FITS = ("fit, digits", "fit, 20,000 x 40 table")


def best_seconds(call, number, repeat=5):
    return min(timeit.repeat(call, number=number, repeat=repeat)) / number


def measure(module, thread_limit=None):
    """Seconds for each job, and each fit's epochs and final loss."""
    warnings.simplefilter("ignore")
    library = importlib.import_module(module)
    digits, labels = load_digits(return_X_y=True)
    table = make_classification(20_000, 40, n_informative=20, n_classes=4, random_state=0)
    seconds, outcomes = {}, {}
    with threadpool_limits(thread_limit):
        model = library.MLPClassifier(random_state=0)
        for job, data, repeat in zip(FITS, [(digits / 16, labels), table], (3, 1), strict=True):
            seconds[job] = best_seconds(lambda data=data: model.fit(*data), 1, repeat)
            outcomes[job] = f"{model.n_iter_} epochs, loss {model.loss_:.6f}"
        X, y = table
        row, label = X[:1], y[:1]
        regressor = library.MLPRegressor(random_state=0).partial_fit(X, X[:, 0])
        seconds["predict, 20,000 rows"] = best_seconds(lambda: model.predict(X), 5)
        seconds["predict, one row"] = best_seconds(lambda: model.predict(row), 300)
        seconds["partial_fit, one row, classifier"] = best_seconds(lambda: model.partial_fit(row, label), 100)
        seconds["partial_fit, one row, regressor"] = best_seconds(lambda: regressor.partial_fit(row, row[:, 0]), 100)
    return seconds, outcomes


def in_own_process(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(measure, *arguments).result()


def main():
    ours, our_outcomes = in_own_process("cbp.sklearn")
    peers = [in_own_process("sklearn.neural_network", limit) for limit in (1, None)]
    theirs = {job: min(seconds[job] for seconds, _ in peers) for job in ours}
    print(f"{'':34}{'cbp, ms':>12}{'scikit-learn, ms':>18}{'ratio':>8}")
    for job in ours:
        print(f"{job:34}{1e3 * ours[job]:12.3f}{1e3 * theirs[job]:18.3f}{theirs[job] / ours[job]:8.1f}")
    for job in FITS:
        print(f"{job}: cbp {our_outcomes[job]}; scikit-learn {peers[0][1][job]}")
    ratio = statistics.geometric_mean(theirs[job] / ours[job] for job in FITS)
    print(f"fit, geometric mean: {ratio:.1f} times as fast (target {TARGET})")
    return int(ratio < TARGET)


if __name__ == "__main__":
    sys.exit(main())
