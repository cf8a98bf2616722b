"""Test RMSE of 50 tanh units under Bayesian Levenberg–Marquardt, over a table's standard splits.

Usage: python benchmarks/uci.py FILE.npz ...
Each file holds `X`, `y`, and `train_idx` and `test_idx` with a row for each split.
"""

import sys
import time
from pathlib import Path

import numpy as np

import cbp

for path in map(Path, sys.argv[1:] or sys.exit(__doc__)):
    table, errors, start = dict(np.load(path)), [], time.perf_counter()
    for learn, test in zip(table["train_idx"], table["test_idx"], strict=True):
        model = cbp.train(table["X"][learn], table["y"][learn], task="regression", hidden=50, optimizer="bayesian_lm")
        errors.append(np.linalg.norm(model.predict(table["X"][test]) - table["y"][test]) / np.sqrt(len(test)))
    print(f"{path.stem}: RMSE {np.mean(errors):.4f}, {(time.perf_counter() - start) / len(errors):.1f} s a fit")
