"""Pickles of the MLP estimators: those of each release, which are never remade, and today's."""

import io
import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

pytest.importorskip("sklearn")

pytestmark = pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs"])


def old_pickle(solver, version=1):
    """A fitted estimator, some rows, and what its release gave for them."""
    folder = Path(__file__).parents[1] / "fixtures" / f"version-{version}"
    return pickle.loads((folder / f"sklearn-{solver}.pickle").read_bytes())


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("pickled_again", [False, True])
def test_an_old_pickle_predicts_and_trains_on_as_it_did(solver, pickled_again, version):
    old = old_pickle(solver, version)
    model = pickle.loads(pickle.dumps(old["estimator"])) if pickled_again else old["estimator"]
    outputs, tolerance = getattr(model, "predict_proba", model.predict), 1e-5 if old["X"].dtype == "float32" else 1e-10
    assert_allclose(outputs(old["X"]), old["outputs"], atol=tolerance, strict=True)
    model.set_params(solver="adam" if solver == "lbfgs" else solver).partial_fit(old["X"], old["y"])
    assert_allclose(outputs(old["X"]), old["outputs_after_partial_fit"], atol=tolerance)
    assert_allclose(model.loss_curve_, old["loss_curve"], atol=tolerance)


def test_a_new_pickle_names_no_class_of_cbp_but_the_estimator(solver):
    named, old = set(), old_pickle(solver)

    class Spy(pickle.Unpickler):
        def find_class(self, module, name):
            named.update([name] if module.startswith("cbp") else [])
            return super().find_class(module, name)

    Spy(io.BytesIO(pickle.dumps(old["estimator"]))).load()
    assert named == {type(old["estimator"]).__name__}
