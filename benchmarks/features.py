"""The time of each feature through each interface, on a small and a large made table: `python benchmarks/features.py`.

A table has a date, three text columns and sixteen numeric ones, two of them with missing values. The models are the
default ones. Needs the `test` extra, PyTorch and a C compiler.
"""

import ctypes
import subprocess
import tempfile
import timeit
import warnings
from pathlib import Path

import dask.dataframe
import matplotlib.pyplot as plt
import numpy as np
import onnxruntime
import pandas as pd
import torch

import cbp
import cbp.dask
from cbp import plot
from cbp.sklearn import CBPRegressor

SIZES = 1_000, 100_000
LOOP = """#include "model.h"
void predict(const double *X, double *y, int rows, int columns) {
    for (int i = 0; i < rows; i++) model_outputs(X + i * columns, y + i);
}
"""


def make_table(rows):
    rng = np.random.default_rng(rows)
    numbers, codes = rng.normal(size=(16, rows)), rng.integers(0, [[4], [30], [rows // 50]], (3, rows))
    day = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D")
    y = np.sin(2 * numbers[0]) + numbers[1] * numbers[2] + np.cos(codes).sum(axis=0) + (day.day_of_week > 4)
    numbers[-2:][rng.random((2, rows)) < 0.1] = np.nan
    columns = {f"x{i}": column for i, column in enumerate(numbers)}
    columns |= {f"kind{i}": [f"kind {code}" for code in column] for i, column in enumerate(codes)}
    return pd.DataFrame({"day": day, **columns}), y + rng.normal(0, 0.3, rows)


def compiled(model, folder):
    model.to_c(folder / "model.h")
    (folder / "loop.c").write_text(LOOP)
    flags = ["-O3", "-march=native", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, "loop.c", "-o", "loop.so", "-lm"], cwd=folder, check=True)
    predict = ctypes.CDLL(folder / "loop.so").predict
    return lambda rows: predict(rows.ctypes, np.empty(len(rows)).ctypes, *rows.shape)


def drawn(draw, *arguments):
    def call():
        draw(*arguments).figure.canvas.draw()
        plt.close()

    return call


def calls(rows, folder):
    X, y = make_table(rows)
    model, labels, path = cbp.train(X, y), y > 1, folder / "model.safetensors"
    classifier, estimator = cbp.train(X, labels), CBPRegressor.from_model(model)
    model.save(path)
    model.to_onnx(folder / "model.onnx")
    session, module, in_c = (
        onnxruntime.InferenceSession(folder / "model.onnx"),
        model.to_torch(),
        compiled(model, folder),
    )
    learner, calibrated, encoded = cbp.load(path), cbp.load(path), model.encode(X)
    frame, one, record = dask.dataframe.from_pandas(X.assign(y=y), npartitions=2), X[:1], X.iloc[0].to_dict()
    yield "`cbp.train`", lambda: cbp.train(X, y)
    yield "`CBPRegressor.fit`", lambda: CBPRegressor().fit(X, y)
    yield "`cbp.dask.train`, on local threads", lambda: cbp.dask.train(frame[list(X)], frame["y"])
    yield "`predict`", lambda: model.predict(X)
    yield "`CBPRegressor.predict`", lambda: estimator.predict(X)
    yield "`cbp.dask.predict`", lambda: cbp.dask.predict(model, frame[list(X)]).compute()
    yield "`predict`, one record", lambda: model.predict(record)
    yield "`predict`, one row of a frame", lambda: model.predict(one)
    yield "`partial_fit`, one record", lambda: learner.partial_fit([record], y[:1])
    for name in "predict_interval", "outside", "encode", "jacobian":
        yield f"`{name}`", lambda name=name: getattr(model, name)(X)
    yield "`calibrate`", lambda: calibrated.calibrate(X, y)
    yield "`importance`", lambda: model.importance(X, y)
    yield "`explain`, 100 rows against 100", lambda: model.explain(X[:100], X[100:200])
    yield "`save`", lambda: model.save(path)
    yield "`cbp.load`", lambda: cbp.load(path)
    yield "`to_onnx`", lambda: model.to_onnx(folder / "again.onnx")
    yield "`to_c`", lambda: model.to_c(folder / "again.h")
    yield "`to_torch`", model.to_torch
    for part, suffix in (encoded, ""), (encoded[:1], ", one row"):
        yield "ONNX Runtime" + suffix, lambda part=part: session.run(None, {"X": part})
        yield "C, on one core" + suffix, lambda part=part: in_c(part)
        yield "PyTorch" + suffix, lambda part=part: module(torch.from_numpy(part))
    yield "`plot.effect`", drawn(plot.effect, model, X, "x0")
    yield "`plot.explanation`", drawn(plot.explanation, model, one, X)
    for draw in plot.fit, plot.residuals, plot.importance:
        yield f"`plot.{draw.__name__}`", drawn(draw, model, X, y)
    for draw in plot.calibration, plot.roc, plot.precision_recall:
        yield f"`plot.{draw.__name__}`", drawn(draw, classifier, X, labels)


def milliseconds(call):
    """The best of as many timings as fit in about half a second."""
    first = timeit.timeit(call, number=1)
    return 1e3 * min([first, *timeit.repeat(call, number=1, repeat=min(200, int(0.5 / first)))])


def main():
    warnings.simplefilter("ignore", cbp.DataWarning)
    torch.set_grad_enabled(False)
    times = {}
    for rows in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            for name, call in calls(rows, Path(folder)):
                times.setdefault(name, []).append(milliseconds(call))
    print("| milliseconds |", " | ".join(f"{rows:,} rows" for rows in SIZES), "|\n|---|--:|--:|")
    for name, row in times.items():
        print(f"| {name} |", " | ".join(f"{one:,.0f}" if one >= 100 else f"{one:.3g}" for one in row), "|")


if __name__ == "__main__":
    main()
