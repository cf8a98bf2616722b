"""Takes cbp's files apart and puts them together again as docs/format.md says, without cbp."""

import hashlib
import json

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


def outputs(path, X):
    """A model's outputs for rows of numbers and category codes."""
    document, tensors = read(path)
    z = (X - tensors["inputs.centre"]) * tensors["inputs.factor"]
    inputs = z
    if len(tensors["inputs.sources"]):
        shape, column = tensors["inputs.sources"].T
        slope, offset, gain = tensors["inputs.coefficients"].T
        u = slope * np.where(np.isnan(z), tensors["inputs.fill"], z)[:, column] + offset
        inputs = gain * np.choose(shape, [u, u / np.sqrt(1 + u * u), u == 0, np.isnan(z)[:, column]])
    functions = {
        "identity": lambda a: a,
        "tanh": np.tanh,
        "relu": lambda a: np.maximum(a, 0),
        "sigmoid": lambda a: 1 / (1 + np.exp(-a)),
        "silu": lambda a: a / (1 + np.exp(-a)),
        "exp": np.exp,
        "softmax": lambda a: np.exp(a) / np.exp(a).sum(axis=1, keepdims=True),
    }
    each = []
    for i in range(document["options"]["ensemble"]):
        y = inputs
        for h, layer in enumerate(document["layers"]):
            net = y @ tensors[f"networks.{i}.weights.{h}"] + tensors.get(f"networks.{i}.biases.{h}", 0)
            y = functions[layer["activation"]](net)
        each.append(y)
    mean = np.mean(each, axis=0)
    if document["options"]["task"] == "regression":
        return tensors["targets.centre"] + mean / tensors["targets.factor"]
    return mean
