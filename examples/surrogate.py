"""Fit a surrogate of a costly simulation, and let SciPy search the surrogate for the best inputs."""

import numpy as np
from scipy import optimize

import cbp

BOUNDS = np.array([(325, 385), (2, 20), (0.5, 3)])  # temperature in K, time in minutes, catalyst in g/L


def simulate(X: np.ndarray) -> np.ndarray:
    """The profit of a batch reactor, where A turns into the product B, which decays; each input has a cost."""
    temperature, minutes, catalyst = X.T
    forming, decaying = (rate * np.exp(-heat * (1 / temperature - 1 / 350)) for rate, heat in ((0.2, 4e3), (0.02, 7e3)))
    forming = forming * catalyst
    share = forming / (forming - decaying) * (np.exp(-decaying * minutes) - np.exp(-forming * minutes))
    return 100 * share - 0.8 * minutes - 0.1 * (temperature - 320) - 8 * catalyst


low, high = BOUNDS.T
X = np.random.default_rng(0).uniform(low, high, size=(200, 3))
y = simulate(X)
model = cbp.train(X, y)

found = optimize.minimize(
    lambda x: -model.predict(x)[0],
    X[y.argmax()],
    jac=lambda x: -model.jacobian(x)[0, 0],
    bounds=BOUNDS,  # a surrogate knows nothing outside its samples
)
exact = optimize.minimize(lambda x: -simulate(x), found.x, bounds=BOUNDS)

for name, x in (("best sample", X[y.argmax()]), ("surrogate's best", found.x), ("true best", exact.x)):
    print(f"{name:17} {x[0]:.1f} K, {x[1]:5.2f} minutes, {x[2]:.2f} g/L: profit {simulate(x):.3f}")
