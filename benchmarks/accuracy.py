"""Untuned error and time of cbp, scikit-learn's MLP and its boosted trees.

Usage: python benchmarks/accuracy.py [FILE.npz ...]
Each file holds `X` and `y`; an integer `y` is a class. Without files, it uses the tables that come with scikit-learn.
Error is the error rate, or RMSE over y's deviation, averaged over three 80/20 splits. The score is the geometric
mean of (error + 0.01), relative to the MLP's.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn import compose, datasets, ensemble, neural_network, pipeline, preprocessing

import cbp


def contenders(classify, seed):
    scaler = preprocessing.StandardScaler
    if classify:
        mlp = pipeline.make_pipeline(scaler(), neural_network.MLPClassifier(random_state=seed))
        trees = ensemble.HistGradientBoostingClassifier(random_state=seed)
    else:
        mlp = pipeline.make_pipeline(scaler(), neural_network.MLPRegressor(random_state=seed))
        mlp = compose.TransformedTargetRegressor(mlp, transformer=scaler())
        trees = ensemble.HistGradientBoostingRegressor(random_state=seed)
    task = "classification" if classify else "regression"
    return lambda X, y: cbp.train(X, y, task=task, seed=seed, progress=False), mlp.fit, trees.fit


def judge(X, y, seed):
    """Each contender's error and seconds on one split."""
    order, classify = np.random.default_rng(seed).permutation(len(y)), y.dtype.kind in "iu"
    learn, test = order[: len(y) * 4 // 5], order[len(y) * 4 // 5 :]
    for fit in contenders(classify, seed):
        start = time.perf_counter()
        predicted = fit(X[learn], y[learn]).predict(X[test])
        seconds = time.perf_counter() - start
        yield (
            np.mean(predicted != y[test] if classify else (predicted - y[test]) ** 2 / y[test].var())
            ** (1 if classify else 0.5),
            seconds,
        )


def main():
    warnings.filterwarnings("ignore", module="sklearn")
    tables = {Path(path).stem: (np.load(path)["X"].astype(float), np.load(path)["y"]) for path in sys.argv[1:]}
    tables = tables or {
        name: getattr(datasets, f"load_{name}")(return_X_y=True)
        for name in ("breast_cancer", "diabetes", "digits", "wine")
    }
    print("| table | rows | cbp | scikit-learn's MLP | boosted trees |\n|---|--:|--:|--:|--:|")
    results = []
    for name, (X, y) in tables.items():
        results.append(np.mean([list(judge(X, y, seed)) for seed in range(3)], axis=0))
        print(
            f"| {name} | {len(y):,} |",
            " | ".join(f"{error:.4f} in {seconds:.1f} s" for error, seconds in results[-1]),
            "|",
        )
    errors, seconds = np.moveaxis(results, 2, 0)
    scores = np.exp(np.log((errors + 0.01) / (errors[:, 1:2] + 0.01)).mean(axis=0))
    print(
        "| score | |",
        " | ".join(f"{score:.3f} in {total:.1f} s" for score, total in zip(scores, seconds.sum(axis=0), strict=True)),
        "|",
    )


if __name__ == "__main__":
    main()
