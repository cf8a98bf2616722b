"""scikit-learn's stopping rules, as a callback of the training loop."""

import copy
import math

import numpy as np
from sklearn.model_selection import train_test_split

from cbp._nn.dataset import LocalDataset
from cbp._utils.checks import Array
from cbp._utils.metrics import r2
from cbp.history import Epoch
from cbp.network import Network
from cbp.sklearn._settings import Settings
from cbp.sklearn._solver import Descent

LOWEST_RATE = 1e-6


class Validation:
    """Rows held out for early stopping, and their accuracy or R²."""

    def __init__(self, rows: LocalDataset, network: Network, fraction: float, random: np.random.RandomState) -> None:
        self.network, self.output = copy.copy(network), network.output_activation
        is_binary = rows.targets.ndim == 1 and network.architecture.outputs == 1
        strata = np.where(rows.targets, "True", "False") if is_binary else None
        kept, held = train_test_split(np.arange(rows.count), test_size=fraction, random_state=random, stratify=strata)
        if len(held) < 2:
            raise ValueError("The validation set is too small: raise validation_fraction, or give more rows")
        self.rest, self.X, self.y = rows.take(kept), rows.X[held], rows.targets[held]
        self.weights = np.ones(len(held)) if rows.weights is None else rows.weights[held]
        if not (self.weights.any() and (self.rest.weights is None or self.rest.weights.any())):
            raise ValueError(
                "early_stopping left only rows of sample_weight 0 on one side of its split; drop those rows"
            )

    def score(self, parameters: Array) -> float:
        """NaN if the outputs are not finite."""
        self.network.parameters[:] = parameters
        outputs = self.network.forward(self.X)
        if not np.isfinite(outputs).all():
            return math.nan
        if self.output in ("identity", "exp"):
            return r2(self.y, outputs, self.weights)
        if self.output == "softmax":
            is_right = outputs.argmax(axis=1) == self.y
        else:
            is_right = ((outputs > 0.5) == self.y.reshape(outputs.shape)).all(axis=1)
        return float((is_right * self.weights).sum() / self.weights.sum())


class EarlyStopping:
    """The callback that stops on a plateau of the merit, which is the validation score or else minus the loss."""

    def __init__(self, settings: Settings, descent: Descent, validation: Validation | None, incremental: bool) -> None:
        """`settings` is the estimator, with the counts of any earlier calls."""
        self.settings, self.descent, self.validation = settings, descent, validation
        self.rows_seen: int = getattr(settings, "t_", 0)
        self.losses: list[float] = []
        self.scores: list[float] = []
        self.best_merit, self.epochs_without_gain = -math.inf, 0
        if incremental and (best_loss := getattr(settings, "best_loss_", None)) is not None:
            self.best_merit, self.epochs_without_gain = -best_loss, getattr(settings, "_epochs_without_gain", 0)
        self.best_parameters: Array | None = None  # under validation

    def __call__(self, epoch: Epoch) -> bool:
        self.losses.append(epoch.loss)
        self.rows_seen += self.descent.objective.rows
        self._say(f"Iteration {len(self.losses)}, loss = {epoch.loss:.8f}")
        merit, parameters = -epoch.loss, None
        if self.validation:
            parameters = self.descent.parameters()
            merit = self.validation.score(parameters)
            self.scores.append(merit)
            self._say(f"Validation score: {merit:f}")
        self.epochs_without_gain = 0 if merit >= self.best_merit + self.settings.tol else self.epochs_without_gain + 1
        if merit > self.best_merit:
            self.best_merit, self.best_parameters = merit, parameters
        self.descent.follow_schedule(self.rows_seen)
        return self.epochs_without_gain > self.settings.n_iter_no_change and self._gives_up()

    def has_beaten(self, start: Array) -> bool:
        """Whether an epoch was kept whose validation score is above that of these starting weights."""
        return self.validation is not None and self.best_merit > np.fmax(self.validation.score(start), -math.inf)

    def _gives_up(self) -> bool:
        plateau = (
            f"{'Validation score' if self.validation else 'Training loss'} did not improve more than "
            f"tol={self.settings.tol:f} for {self.settings.n_iter_no_change} consecutive epochs."
        )
        is_adaptive = self.descent.start.schedule == "adaptive"
        if is_adaptive and self.descent.rate > LOWEST_RATE:
            self.descent.rate /= 5
            self.epochs_without_gain = 0
            self._say(f"{plateau} Setting learning rate to {self.descent.rate:f}")
            return False
        self._say(f"{plateau}{' Learning rate too small.' if is_adaptive else ''} Stopping.")
        return True

    def _say(self, line: str) -> None:
        if self.settings.verbose:
            print(line)
