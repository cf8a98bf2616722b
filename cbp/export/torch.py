"""Makes a PyTorch module of a model. Pickles name these classes, so they must keep their names and this place."""

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from cbp._model.state import ModelState
from cbp._utils.extras import require
from cbp.export._formula import Formula
from cbp.export._graph import LEAK, Layer, Value
from cbp.export._metadata import metadata

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch", "torch", "to_torch")

__all__ = ["Model"]


class BipolarSigmoid(torch.nn.Module):
    """The activation tanh(net / 2)."""

    def forward(self, net: torch.Tensor) -> torch.Tensor:
        return torch.tanh(net / 2)


class Exp(torch.nn.Module):
    """The activation e to the net."""

    def forward(self, net: torch.Tensor) -> torch.Tensor:
        return torch.exp(net)


_ACTIVATIONS: dict[str, Callable[[], torch.nn.Module]] = {
    "identity": torch.nn.Identity,
    "relu": torch.nn.ReLU,
    "leaky_relu": lambda: torch.nn.LeakyReLU(LEAK),
    "sigmoid": torch.nn.Sigmoid,
    "bipolar_sigmoid": BipolarSigmoid,
    "tanh": torch.nn.Tanh,
    "silu": torch.nn.SiLU,
    "softplus": lambda: torch.nn.Softplus(threshold=40),  # the default of 20 shows in float64
    "exp": Exp,
    "softmax": lambda: torch.nn.Softmax(dim=-1),
}
# Pickles hold these keys.
_OPERATIONS: dict[str, Callable[..., torch.Tensor]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "abs": torch.abs,
    "sqrt": torch.sqrt,
    "sin": torch.sin,
    "exp": torch.exp,
    "log": torch.log,
    "sigmoid": torch.sigmoid,
    "less": operator.lt,
    "at_least": operator.ge,
    "isnan": torch.isnan,
    "where": torch.where,
    "take": lambda x, positions: x[..., positions],
    "at": lambda table, positions: table[positions.long()],
    "truncate": torch.trunc,
    "to_float32": lambda x: x.float().to(x.dtype),
    "is_zero": lambda x: (x == 0).to(x.dtype),
    "ramp": lambda x: torch.where(x < 1, x.clamp(min=0), 1),  # where two bins meet, only the upper has a slope
    "join": lambda *parts: torch.cat(parts, dim=-1),
    "sum": lambda x: x.sum(dim=-1, keepdim=True),
    "softmax": lambda x: x.softmax(dim=-1),
    "cast": lambda x: x,  # left to `_mean`, since the user may change the networks' precision
}


def _network(layers: list[Layer]) -> torch.nn.Sequential:
    network = torch.nn.Sequential()
    for weights, biases, activation in layers:
        # On the meta device no weights are drawn, which would move the user's random stream.
        linear = torch.nn.Linear(weights.shape[0], weights.shape[1], bias=biases is not None, device="meta")
        linear.weight = torch.nn.Parameter(torch.tensor(weights.T).contiguous())
        if biases is not None:
            linear.bias = torch.nn.Parameter(torch.tensor(biases))
        network.extend([linear, _ACTIVATIONS[activation]()])
    return network


def _mean(networks: Any, inputs: torch.Tensor) -> torch.Tensor:
    inputs = inputs.to(networks[0][0].weight.dtype)
    return torch.stack([network(inputs) for network in networks]).mean(dim=0)


def _require_columns(x: torch.Tensor, columns: int) -> None:
    if x.shape[-1:] != (columns,):  # one column would be broadcast
        raise ValueError(f"expected rows of {columns} columns, not the shape {tuple(x.shape)}")


class Model(torch.nn.Module):
    """The PyTorch module that `cbp.Model.to_torch` returns, with its own copy of the weights.

    The scaling and the calibration are in buffers, so they follow `.to(device)` and are not trained.

    Attributes:
        networks: Each of `model.networks`, as a `Sequential` of `Linear` layers and activations.
        linear: The linear terms, if there are any. They are trained too.
        metadata: How to encode a row without cbp.
    """

    def __init__(self, state: ModelState) -> None:
        super().__init__()
        formula, self.metadata = Formula(state), metadata(state)
        self.columns, self.networks, self.linear = formula.input.width, torch.nn.ModuleList(), torch.nn.ModuleList()
        last_user = {operand: step for step in formula.steps for operand in step.operands}
        self.steps = []  # plain data, so that a pickle names no other class of ours
        for step in formula.steps[1:]:
            values = {operand: operand.name for operand in step.operands if isinstance(operand, Value)}
            operands = [values[operand] if isinstance(operand, Value) else operand for operand in step.operands]
            spent = [name for value, name in values.items() if last_user[value] is step]
            self.steps.append((step.name, step.operation, operands, self._register(step), spent))

    def _register(self, step: Value) -> tuple[str, int, int] | None:
        """Copy a step's data into the module. For networks, return the name of their list and their range in it."""
        if step.operation == "table":
            self.register_buffer(step.name, torch.tensor(step.data))
        if step.operation != "networks":
            return None
        home = step.name.rstrip("0123456789")
        end = len(getattr(self, home).extend(map(_network, step.data)))
        return home, end - len(step.data), end

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """The model's outputs, with gradients.

        Args:
            x: A tensor of shape (rows, features), as `model.encode` gives them.

        Returns:
            A tensor of shape (rows, outputs), equal to `model.outputs` to rounding.

        Example:
            >>> import cbp, torch
            >>> X, y, unknown = cbp.datasets.midges()
            >>> model = cbp.train(X, y, hidden=3, optimizer="lbfgs")
            >>> model.to_torch()(torch.tensor(model.encode(unknown))).shape
            torch.Size([3, 2])
        """
        _require_columns(x, self.columns)
        values: dict[Any, torch.Tensor] = {"x": x}
        for name, operation, operands, place, spent in self.steps:
            arguments: list[Any] = [values.get(operand, operand) for operand in operands]
            if operation == "table":
                values[name] = getattr(self, name)
            elif place:
                home, start, end = place
                values[name] = _mean(list(getattr(self, home))[start:end], arguments[0])
            else:
                values[name] = _OPERATIONS[operation](*arguments)
            for operand in spent:  # a wide encoding makes large arrays
                del values[operand]
        return values[name]


class Perceptron(torch.nn.Module):
    """The module that cbp 0.1.0 exported. Only its pickles make one."""

    def forward(self: Any, x: torch.Tensor) -> torch.Tensor:
        _require_columns(x, len(self.centre))
        z = (x - self.centre) * self.factor
        y = torch.where(z.abs() < self.limit, z, torch.nan)
        if self.features is not None:
            y = self.features(y, x.isnan())
        return self.output_centre + self.output_spread * _mean(self.networks, y)


class FeatureInputs(torch.nn.Module):
    """The part of a `Perceptron` that softens its scaled columns, and imputes missing values."""

    def forward(self: Any, z: torch.Tensor, missing: torch.Tensor) -> torch.Tensor:
        # A NaN must go before the arithmetic: in the branch that `where` drops, it would still spoil the gradient.
        u = self.slope * z.masked_fill(missing, 0)[..., self.column] + self.offset
        y = self.gain * u / torch.hypot(torch.ones_like(u), self.bend * u)
        return torch.where(missing[..., self.column], self.stand_in, y)
