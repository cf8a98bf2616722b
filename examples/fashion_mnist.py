"""Untuned training on Fashion-MNIST's raw uint8 pixels (Xiao, Rasul and Vollgraf, 2017; MIT licence).

Usage: python fashion_mnist.py [FOLDER], where FOLDER holds the four .gz files.
On Debian and Ubuntu, `apt install dataset-fashion-mnist` puts them in the default folder.
"""

import gzip
import sys
from pathlib import Path

import numpy as np

import cbp


def read(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    images = gzip.decompress((folder / f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    return np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28 * 28), np.frombuffer(labels, np.uint8, offset=8)


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "/usr/share/datasets/fashion-mnist")
    model = cbp.train(*read(folder, "train"))
    print(model)
    print(f"test accuracy {model.score(*read(folder, 't10k')):.4f}")
