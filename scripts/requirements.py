"""Prints the project's dependencies, one a line. With --oldest, those of the extras too, each at its lower bound."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path(__file__).parents[1].joinpath("pyproject.toml").read_text(encoding="utf-8"))["project"]
requirements = project["dependencies"]
if "--oldest" in sys.argv:
    requirements += [line for extra in project["optional-dependencies"].values() for line in extra]
    bounds = dict(line.split(">=") for line in requirements if ">=" in line)  # the test extra, being last, prevails
    requirements = [f"{name}=={version}" for name, version in bounds.items() if name != "torch"]
print("\n".join(requirements))
