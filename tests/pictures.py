"""What the tests of the plots share. Importing it skips them if there is no matplotlib."""

import io
from xml.etree import ElementTree

import pytest

matplotlib = pytest.importorskip("matplotlib")
matplotlib.use("agg")
pyplot = pytest.importorskip("matplotlib.pyplot")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def words(ax):
    """Each text of the picture, as it is drawn."""
    picture = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(picture, format="svg")
    return [element.text for element in ElementTree.fromstring(picture.getvalue()).findall(".//{*}text")]
