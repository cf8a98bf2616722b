"""Takes cbp's files apart and puts them together again as docs/format.md says, without cbp."""

import hashlib
import json
import re
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy


def read(path):
    with safetensors.safe_open(path, "np") as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return json.loads(file.metadata()["cbp"]), tensors


def sealed(data):
    """With a checksum that matches."""
    return data[:-32] + hashlib.sha256(data[:-32]).digest()


def write(path, document, tensors):
    tensors = {**tensors, "sha256": np.zeros(32, np.uint8)}
    path.write_bytes(sealed(safetensors.numpy.save(tensors, {"cbp": json.dumps(document)})))


def with_header(data, change):
    """`change` edits the safetensors header in place."""
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:end])
    change(header)
    text = json.dumps(header).encode()
    return sealed(len(text).to_bytes(8, "little") + text + data[end:])


def manual():
    """The functions of the reader that docs/format.md prints."""
    page = (Path(__file__).parents[1] / "docs" / "format.md").read_text(encoding="utf-8")
    [code] = [block for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "def read_outputs" in block]
    exec(code, names := {})
    return names


def outputs(path, X):
    """A model's outputs for rows of numbers and category codes, by that reader."""
    return manual()["read_outputs"](path, X)
