"""Untuned error and time of cbp beside CatBoost, on a folder of tables with categories and missing values.

Usage: python benchmarks/mixed.py FOLDER [--chart FILE]
Each Parquet file has a column named "target"; a categorical one means classes. Every fifth row is held out, in turn for
each fifth of a table under 1,500 rows, and for three of one under 6,000. Error is the log loss or the RMSE. A 90%
interval's score is its width plus 20 times its misses, over that of the best fixed band around CatBoost's.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import catboost
import numpy as np
import pandas as pd
from sklearn import ensemble

import cbp


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def run_cbp(X, y, X_test, **options):
    task = "classification" if y.dtype.kind == "i" else "regression"
    model, seconds = timed(cbp.train, X, y, task=task, progress=False, **options)
    if task == "classification":
        return model.predict_proba(X_test), seconds
    return np.column_stack([model.predict(X_test), *model.predict_interval(X_test)]), seconds


def run_trees(model, coded, X, y, X_test):
    X, X_test = (rows.assign(**{name: rows[name].cat.codes.astype(int) for name in coded}) for rows in (X, X_test))
    model, seconds = timed(model.fit, X, y)
    return model.predict_proba(X_test) if y.dtype.kind == "i" else model.predict(X_test)[:, None], seconds


def run_catboost(X, y, X_test, **options):
    coded = list(X.select_dtypes("category"))
    kind = catboost.CatBoostClassifier if y.dtype.kind == "i" else catboost.CatBoostRegressor
    model = kind(random_seed=0, verbose=0, cat_features=coded, allow_writing_files=False, **options)
    return run_trees(model, coded, X, y, X_test)


def run_sklearn(X, y, X_test):
    """It takes at most 255 categories, so a column of more is given as its codes."""
    coded = [name for name in X.select_dtypes("category") if len(X[name].cat.categories) > 255]
    kind = ensemble.HistGradientBoostingClassifier if y.dtype.kind == "i" else ensemble.HistGradientBoostingRegressor
    return run_trees(kind(random_state=0), coded, X, y, X_test)


OURS, THEIRS = ("cbp", "default"), ("CatBoost", "default")
CONTENDERS = {
    ("cbp", "effort=0.1"): partial(run_cbp, effort=0.1),
    OURS: run_cbp,
    ("cbp", "effort=10"): partial(run_cbp, effort=10),
    ("CatBoost", "100 trees"): partial(run_catboost, iterations=100),
    THEIRS: run_catboost,
    ("scikit-learn's boosted trees", "default"): run_sklearn,
}


def error(answers, y):
    if y.dtype.kind == "i":
        return -np.log(np.take_along_axis(answers, y[:, None], axis=1).clip(1e-7)).mean()
    return np.sqrt(np.mean((answers[:, 0] - y) ** 2))


def interval_score(low, high, y):
    return np.mean(high - low + 20 * (np.maximum(low - y, 0) + np.maximum(y - high, 0)))


def compare(path, names):
    """Prints a table's line. Returns each contender's error over CatBoost's and its time, and the intervals' score."""
    X = pd.read_parquet(path)
    y = X.pop("target")
    y = y.cat.codes.to_numpy(np.int64) if y.dtype == "category" else y.to_numpy(float)
    tests = [np.arange(len(y)) % 5 == fifth for fifth in range(5 if len(y) < 1500 else 3 if len(y) < 6000 else 1)]
    answers, seconds = {}, {}
    for name in names:
        parts, times = zip(*(CONTENDERS[name](X[~test], y[~test], X[test]) for test in tests), strict=True)
        answers[name], seconds[name] = np.concatenate(parts), np.mean(times)
    y, score, covered = np.concatenate([y[test] for test in tests]), np.nan, ""
    ratios = {name: error(answers[name], y) / error(answers[THEIRS], y) for name in names}
    if y.dtype.kind == "f":
        _, low, high = answers[OURS].T
        band = answers[THEIRS] + np.quantile(y - answers[THEIRS][:, 0], [0.05, 0.95])
        score = interval_score(low, high, y) / interval_score(*band.T, y)
        covered = f"{score:.2f}, covers {np.mean((low <= y) & (y <= high)):.0%}"
    times = f"{seconds[OURS]:.1f} | {seconds[THEIRS]:.1f}"
    print(f"| {path.stem} | {len(X):,} | {ratios[OURS]:.3f} | {times} | {covered} |", flush=True)
    return ratios, seconds, score


def draw_chart(path, errors, seconds, tables):
    import matplotlib.pyplot as plt

    figure, ax = plt.subplots(figsize=(7, 3.8), layout="constrained")
    libraries = dict.fromkeys(library for library, _ in errors)
    for library, style in zip(libraries, ["ko-", "C1s-", "C0^"], strict=True):
        names = [name for name in errors if name[0] == library]
        ax.plot([seconds[name] for name in names], [errors[name] for name in names], style, label=library)
        for name in names:
            ax.annotate(name[1], (seconds[name], errors[name]), (5, 5), textcoords="offset points")
    ax.set(xscale="log", xlabel=f"seconds to train on all {tables} tables", ylabel="held-out error, over CatBoost's")
    ax.margins(0.15, 0.12)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.grid(alpha=0.3)
    ax.legend(frameon=False)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--chart", help="where to draw error against time, with more contenders; needs matplotlib")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", cbp.DataWarning)
    names = list(CONTENDERS) if arguments.chart else [OURS, THEIRS]
    print("| table | rows | error | seconds | CatBoost's | 90% interval |\n|---|--:|--:|--:|--:|---|")
    results = [compare(path, names) for path in sorted(arguments.folder.glob("*.parquet"))]
    ratios, times, scores = (pd.DataFrame(list(part)) for part in zip(*results, strict=True))
    errors, seconds, score = np.exp(np.log(ratios).mean()), times.sum(), np.exp(np.log(scores).mean()).item()
    print(f"| all | | {errors[OURS]:.3f} | {seconds[OURS]:.0f} | {seconds[THEIRS]:.0f} | {score:.2f} |")
    if arguments.chart:
        print("\n| library | setting | error | worst table | seconds |\n|---|---|--:|--:|--:|")
        for name in names:
            print(f"| {' | '.join(name)} | {errors[name]:.3f} | {ratios[name].max():.2f} | {seconds[name]:.0f} |")
        draw_chart(arguments.chart, dict(errors), dict(seconds), len(results))


if __name__ == "__main__":
    main()
