"""Saving and loading ten million weights, beside copying and hashing them: python benchmarks/storage.py [folder]"""

import hashlib
import os
import pickle
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

import cbp


def copy_and_hash(data: np.ndarray) -> np.ndarray:
    copy = data.copy()
    hashlib.sha256(copy.data).digest()
    return copy


def write_plainly(path: Path, data: np.ndarray) -> None:
    with open(path, "wb") as file:
        file.write(data.data)
        file.flush()
        os.fsync(file.fileno())


def measure(optimizer: cbp.SGD | cbp.Adam, folder: Path) -> None:
    X, path = np.random.default_rng(0).normal(size=(8, 1000)), folder / "model.safetensors"
    model = cbp.train(X, X[:, 0], hidden=(2500, 3000), optimizer=optimizer, epochs=1, dtype="float32")
    model.save(path)
    data, pickled = np.fromfile(path, np.uint8), pickle.dumps(model)
    jobs: dict[str, Callable[[], object]] = {
        "copy and SHA-256": lambda: copy_and_hash(data),
        "the same, written and synced": lambda: write_plainly(folder / "plain", copy_and_hash(data)),
        "save": lambda: model.save(path),
        "load": lambda: cbp.load(path),
        "pickle.dumps": lambda: pickle.dumps(model),
        "pickle.loads": lambda: pickle.loads(pickled),
    }
    print(f"{type(optimizer).__name__}: {len(model.network.parameters):,} weights, a file of {data.size / 1e6:.0f} MB")
    seconds = {name: min(timeit.repeat(job, number=1, repeat=5)) for name, job in jobs.items()}
    for name, taken in seconds.items():
        print(f"  {name:30}{1000 * taken:6.0f} ms {taken / seconds['copy and SHA-256']:6.2f} ×")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else None) as folder:
        measure(cbp.SGD(1e-4), Path(folder))  # the weights alone
        measure(cbp.Adam(1e-4), Path(folder))  # with two moments for each
