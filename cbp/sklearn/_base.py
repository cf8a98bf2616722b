"""The base class of MLPClassifier and MLPRegressor, which fits on cbp's loop and keeps scikit-learn's attributes."""

import contextlib
import math
import operator
import time
import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from cbp._data.matrix import Matrix, as_matrix
from cbp._nn.dataset import LocalDataset
from cbp._nn.objective import ObjectiveSpec, is_sound
from cbp._solvers.lbfgs import LBFGSSolver
from cbp._training.loop import Member, Run, StoppingRules
from cbp._utils import threads
from cbp._utils.checks import Array
from cbp.errors import DivergedError
from cbp.history import Epoch
from cbp.losses import LossName
from cbp.network import Network
from cbp.optimizers import LBFGS
from cbp.sklearn import _inputs
from cbp.sklearn._settings import Settings, all_settings, check_settings, hidden_sizes
from cbp.sklearn._solver import BLOW_UP, Descent, RowDescent, error_share, objective_spec
from cbp.sklearn._stopping import EarlyStopping, Validation
from cbp.sklearn._weights import Weights
from cbp.sklearn.descent import Optimizer

# SciPy's defaults for L-BFGS-B, which cbp's own solver changes.
SCIPY_LBFGS, SCIPY_FTOL = LBFGS(memory=10), 1e7 * np.finfo(float).eps
CACHED = ("_weights", "_row_descent", "_checked_settings")
LEARNED = (
    *("coefs_", "intercepts_", "classes_", "loss_", "loss_curve_", "best_loss_", "validation_scores_"),
    *("best_validation_score_", "t_", "n_iter_", "_optimizer", "_epochs_without_gain", *CACHED),
)


class NonFiniteError(DivergedError, ValueError):
    """The error for a fit that diverged. scikit-learn's callers catch a ValueError with the last two sentences."""

    def __init__(self, *_: object) -> None:
        super().__init__(
            "Training diverged: lower learning_rate_init, or scale X and y. Solver produced non-finite parameter "
            "weights. The input data may contain large values and need to be preprocessed."
        )


def _warn(message: str, category: type[Warning] = UserWarning) -> None:
    warnings.warn(message, category, stacklevel=5)  # from a solver's method, past `_learn` and `fit`


class BaseMLP(BaseEstimator, Settings):
    """A multilayer perceptron estimator, whose subclasses turn y into targets and outputs into predictions."""

    coefs_: list[Array]
    intercepts_: list[Array]
    out_activation_: str
    _optimizer: Optimizer

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")

    def __getstate__(self) -> dict[str, Any]:
        """Only plain values and arrays, so that a pickle names no class of cbp but the estimator's."""
        state = {name: value for name, value in super().__getstate__().items() if name not in CACHED}
        return state | {"_optimizer": self._optimizer.to_dict()} if "_optimizer" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if isinstance(state.get("_optimizer"), dict):  # release 0.1.0 pickled the object itself
            self._optimizer = Optimizer.from_dict(state["_optimizer"])
        with contextlib.suppress(AttributeError, ValueError):  # not fitted, or with edits that `predict` will report
            self._adopt(self._current_weights())
        if "loss_curve_" in state:  # it grows in place, and `copy.copy` would share it
            self.loss_curve_ = list(state["loss_curve_"])

    def _adopt(self, weights: Weights) -> None:
        self._weights, self.coefs_, self.intercepts_ = weights, list(weights.coefs), list(weights.intercepts)

    def _current_weights(self) -> Weights:
        """Arrays that the user has assigned are copied at each call, since the user may go on editing them."""
        layers = self.coefs_, self.intercepts_, (self.activation, self.out_activation_)
        weights = self.__dict__.get("_weights")
        return weights if weights and weights.is_behind(*layers) else Weights.copied(*layers)

    def _outputs(self, X: Any) -> Array:
        if not hasattr(self, "coefs_"):
            check_is_fitted(self)
        weights = self._current_weights()
        network, X = weights.network, _inputs.from_list(X)
        if _inputs.is_plain(self, X) and X.dtype == network.dtype:
            with contextlib.suppress(ValueError):  # a bad value, which scikit-learn's check will name in its own words
                return network.forward(X)
        X = validate_data(self, X, reset=False, accept_sparse="csr")
        X = as_matrix(X, "X", network.sizes[0])
        if np.result_type(X.dtype, network.dtype) != network.dtype:
            network = weights.in_float64().network
        return network.forward(X)

    def _read(self, X: Any, y: Any, incremental: bool) -> tuple[Matrix, Array]:
        """Begins each fit. One that starts afresh forgets the last, so that a failure leaves no mixture of the two."""
        settings, checked = all_settings(self), self.__dict__.get("_checked_settings")
        if not (incremental and checked and all(map(operator.is_, settings, checked))):
            check_settings(self)
            self._checked_settings = settings
        if incremental and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        if not incremental and not self.warm_start:
            for name in LEARNED:
                self.__dict__.pop(name, None)
        return _inputs.read_examples(self, X, y, reset=not hasattr(self, "coefs_"))

    def _learn(
        self, rows: LocalDataset, outputs: int, output_activation: str, loss: LossName, incremental: bool
    ) -> Self:
        """A call that fails leaves the weights, the optimizer and the records as they were."""
        is_fitted = hasattr(self, "coefs_")
        draws = not is_fitted or self.early_stopping or (self.shuffle and rows.count > 1)
        random: Any = check_random_state(self.random_state) if draws else None  # seeding outlasts a step on one row
        if is_fitted:
            weights = self._current_weights()
            ends = weights.network.sizes[0], weights.network.sizes[-1], self.out_activation_
            if ends != (needed := (rows.X.shape[1], outputs, output_activation)):
                raise ValueError(
                    f"the fitted (inputs, outputs, output activation) are {ends}, but this call needs {needed}"
                )
        else:
            sizes = rows.X.shape[1], *hidden_sizes(self), outputs
            weights = Weights.zeros(sizes, (self.activation, output_activation), rows.X.dtype)
            weights.draw(random)
        if self.solver == "lbfgs":
            weights = weights.in_float64()
        network = weights.network
        spec = objective_spec(network.architecture, loss)
        if self.solver == "lbfgs":
            network.parameters[:] = self._minimise(rows, network, spec)
        else:
            network.parameters[:] = self._descend(rows, network, spec, random, incremental)
        self._adopt(weights)
        self.n_layers_, self.n_outputs_, self.out_activation_ = len(weights.coefs) + 1, outputs, output_activation
        return self

    def _minimise(self, rows: LocalDataset, network: Network, spec: ObjectiveSpec) -> Array:
        # The solver minimises E / rows + ½ λ ‖W‖². These weights and λ make that the loss which is reported.
        mean = rows.mean_weight
        objective = rows.weights_divided_by(mean / error_share(spec)).objective(spec)
        limits = {"maxiter": self.max_iter, "maxfun": self.max_fun, "gtol": self.tol, "ftol": SCIPY_FTOL}
        solver = LBFGSSolver(objective, network.parameters, SCIPY_LBFGS, self.alpha / (mean * rows.count), **limits)
        member = Member(solver, None, StoppingRules(epochs=self.max_iter + 1))  # SciPy stops first, with a result
        try:
            Run([[member]], threads.default_count(), time.perf_counter()).drive()
        except DivergedError:
            raise NonFiniteError from None
        result = solver.result
        if result.status:
            _warn(
                f"lbfgs failed to converge after {result.nit} iteration(s) (status={result.status}): {result.message}. "
                "Scale the data, or raise max_iter and max_fun.",
                ConvergenceWarning,
            )
        self.n_iter_, self.loss_, self.t_ = result.nit, result.fun, getattr(self, "t_", 0)
        return result.x

    def _descend(
        self,
        rows: LocalDataset,
        network: Network,
        spec: ObjectiveSpec,
        random: np.random.RandomState,
        incremental: bool,
    ) -> Array:
        validation = Validation(rows, network, self.validation_fraction, random) if self.early_stopping else None
        rows = validation.rest if validation else rows
        if self.batch_size != "auto" and int(self.batch_size) > rows.count:
            _warn("Got `batch_size` less than 1 or larger than sample size. It is going to be clipped")
        start = self._optimizer if incremental and hasattr(self, "_optimizer") else Optimizer.fresh(self)
        if incremental and rows.count == 1 and rows.weights is None and type(rows.X) is np.ndarray:
            return self._step(rows, network.parameters, spec, start)
        thread_count = threads.default_count()
        descent = Descent(
            rows,
            spec,
            network.parameters,
            start,
            alpha=self.alpha,
            batch_size=200 if self.batch_size == "auto" else int(self.batch_size),
            threads=thread_count,
            random=random if self.shuffle else None,
        )
        stopping = EarlyStopping(self, descent, validation, incremental)
        member = Member(descent, None, StoppingRules(1 if incremental else self.max_iter))
        run = Run([[member]], thread_count, time.perf_counter())
        try:
            run.drive(callback=stopping)
            if (
                not incremental
                and stopping.losses[-1] > BLOW_UP
                and descent.has_blown_up(network.parameters, thread_count)
            ):
                raise DivergedError
        except KeyboardInterrupt:
            _warn("Training interrupted by user.")
        except DivergedError:
            if not stopping.has_beaten(network.parameters):
                raise NonFiniteError from None
            if descent.epoch > len(stopping.losses):  # the loop does not report an epoch whose loss is not finite
                stopping.losses.append(math.nan)
                stopping.scores.append(math.nan)
            _warn(
                f"Training diverged in epoch {descent.epoch}, so the weights are those of the best epoch before it. "
                "Lower learning_rate_init, or scale X and y.",
                ConvergenceWarning,
            )
        parameters = stopping.best_parameters
        if parameters is None:
            parameters = descent.parameters()
            if stopping.scores or not np.isfinite(parameters).all():  # scores without a best one: none was finite
                raise NonFiniteError
        if member.stop_reason == "epochs" and not run.stop_reason and not incremental:
            _warn(
                f"Stochastic Optimizer: Maximum iterations ({self.max_iter}) reached and the optimization hasn't "
                "converged yet.",
                ConvergenceWarning,
            )
        self._record(stopping)
        return parameters

    def _step(self, row: LocalDataset, parameters: Array, spec: ObjectiveSpec, start: Optimizer) -> Array:
        descent = self.__dict__.pop("_row_descent", None)  # so that an error or Ctrl-C drops it
        if not (descent and descent.suits(row, spec, start, self.alpha)):
            descent = RowDescent(row, spec, parameters, start, self.alpha)
        loss, parameters = descent.step(row, parameters), descent.parameters()
        if not (math.isfinite(loss) and is_sound(descent.objective, parameters, 1)):
            raise NonFiniteError
        stopping = EarlyStopping(self, descent, None, incremental=True)
        stopping(Epoch(0, loss, None, 0))
        self._record(stopping)
        descent.start, self._row_descent = self._optimizer, descent
        return parameters

    def _record(self, stopping: EarlyStopping) -> None:
        self._optimizer, self._epochs_without_gain = stopping.descent.optimizer_state(), stopping.epochs_without_gain
        self.n_iter_, self.t_ = len(stopping.losses), stopping.rows_seen
        self.__dict__.setdefault("loss_curve_", []).extend(stopping.losses)
        if stopping.losses:
            self.loss_ = stopping.losses[-1]
        self.best_loss_: Any = None if stopping.validation else -stopping.best_merit
        self.best_validation_score_ = stopping.best_merit if stopping.validation else None
        earlier = getattr(self, "validation_scores_", None) or []
        self.validation_scores_ = earlier + stopping.scores if stopping.validation else None
