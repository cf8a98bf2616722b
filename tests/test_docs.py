"""The manual's code runs, its links lead somewhere, and the quick examples work."""

import doctest
import importlib
import inspect
import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest

import cbp

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
SLOW_EXAMPLES = {"fashion_mnist.py", "penguins.py"}  # the second has a test of its own
EXAMPLES = sorted(path for path in ROOT.glob("examples/*.py") if path.name not in SLOW_EXAMPLES)
PACKAGE = Path(cbp.__file__).parent
WITH_EXAMPLES = sorted(
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in PACKAGE.rglob("*.py")
    if ">>> " in path.read_text(encoding="utf-8")
)
OPTIONAL = {
    "dask",
    "distributed",
    "matplotlib",
    "onnx",
    "onnxruntime",
    "pandas",
    "polars",
    "pyarrow",
    "scipy",
    "sklearn",
    "skops",
    "torch",
}
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def name(path):
    return path.name


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Calls a function in an empty folder, and skips the test if it lacks an optional package."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")

    def call(function, *arguments):
        try:
            function(*arguments)
        except ImportError as error:
            missing = getattr(error.__cause__, "name", None) or error.name or ""
            if missing.partition(".")[0] not in OPTIONAL:
                raise
            pytest.skip(f"{missing} is not installed")

    yield call
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.mark.parametrize("page", [page for page in PAGES if "```python" in page.read_text(encoding="utf-8")], ids=name)
def test_a_pages_code_runs(page, run):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    blocks = [block for block in FENCED.finditer(text) if block[1] == "python"]
    assert len(blocks) == text.count("```python")
    shutil.copytree(ROOT / "examples", "examples")  # a guide reads its table from there
    for block in blocks:
        padding = "\n" * text.count("\n", 0, block.start(2))  # so that a traceback has the page's line numbers
        run(exec, compile(padding + block[2], page, "exec"), namespace)
    if page.name.startswith("guide-"):  # so that scripts/draw-pictures.py can make all its pictures
        assert {picture.name for picture in Path().glob("*.png")} == set(re.findall(r"\(images/(.*?)\)", text))


@pytest.mark.parametrize("example", EXAMPLES, ids=name)
def test_an_example_runs(example, run, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(example)])
    run(runpy.run_path, str(example), None, "__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_a_docstrings_example_gives_what_it_says(module, run):
    def check():
        absent = None  # raised last, so that one example's optional package does not skip the others
        for test in doctest.DocTestFinder().find(importlib.import_module(module), globs={}):
            try:
                doctest.DebugRunner().run(test)
            except doctest.UnexpectedException as failure:
                if not isinstance(absent := failure.exc_info[1], ImportError):
                    raise absent from absent.__cause__
            except doctest.DocTestFailure as failure:
                pytest.fail(f"{test.name}: {failure.example.source} gave {failure.got}")
        if absent:
            raise absent

    run(check)


def public_members(owner, names):
    """Pairs of a name and a function, class or property of cbp's own, with the members of each class."""
    for name in names:
        member = getattr(owner, name, None)
        if isinstance(member, property) or (callable(member) and getattr(member, "__module__", "").startswith("cbp")):
            yield f"{owner.__name__}.{name}", member
            if inspect.isclass(member):
                yield from public_members(member, [name for name in dir(member) if not name.startswith("_")])


def listed(text, heading):
    section = re.search(rf"^{heading}:\n((?:    .*\n?)+)", text, re.MULTILINE)
    entries = re.findall(r"^    (\w+(?:, \w+)*): \S", section[1] if section else "", re.MULTILINE)
    return sorted(name for entry in entries for name in entry.split(", "))


def faults_in_docstring(member):
    text = inspect.getdoc(member) if member.__doc__ else ""
    if not text:
        yield "has no docstring"
    if isinstance(member, property) or (inspect.isclass(member) and issubclass(member, BaseException)):
        return
    signature = inspect.signature(member)
    names = sorted(signature.parameters.keys() - {"self", "state"})  # users never make a model from a state
    if names != (found := listed(text, "Attributes" if member in (cbp.Backprop, cbp.Epoch, cbp.History) else "Args")):
        yield f"describes {found}, but takes {names}"
    if not inspect.isclass(member) and signature.return_annotation is not None and "Returns:" not in text:
        yield "does not say what it returns"


@pytest.mark.parametrize("module", ["cbp", "cbp.datasets", "cbp.dask", "cbp.plot", "cbp.sklearn", "cbp.export.torch"])
def test_every_public_name_describes_its_parameters_and_result(module, run):
    def check():
        owner = importlib.import_module(module)
        members = dict(public_members(owner, owner.__all__))
        assert members
        assert [f"{name} {fault}" for name, member in members.items() for fault in faults_in_docstring(member)] == []

    run(check)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_a_pages_relative_links_resolve(page):
    for link in re.findall(r"\]\((?![a-z]+:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@pytest.mark.skipif(not (ROOT / "docs").exists(), reason="the manual is not here")
def test_the_reference_has_every_public_name():
    text = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    members = [member for kind in (cbp.Model, cbp.Network) for member in vars(kind) if not member.startswith("_")]
    names = {*cbp.__all__, *cbp.train.__kwdefaults__, *members} - {"from_parameters"}
    assert [name for name in sorted(names) if not re.search(rf"[`.]{name}\b", text)] == []
