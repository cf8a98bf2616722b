"""Fills in the estimators' docstrings, so that each parameter is described once in the source."""

import inspect
import re
from collections.abc import Callable
from typing import TypeVar

_Class = TypeVar("_Class", bound=type)
_ARGUMENT = re.compile(r"^    (\w+): (.*(?:\n        .*)*)", re.MULTILINE)


def args_from(*sources: object) -> Callable[[_Class], _Class]:
    """A class decorator that lists under "Args:" each parameter that these sources' docstrings describe."""

    def decorate(cls: _Class) -> _Class:
        if cls.__doc__:  # `python -OO` drops them
            known = dict(entry for source in sources for entry in _ARGUMENT.findall(inspect.getdoc(source) or ""))
            lines = [f"    {name}: {known[name]}" for name in inspect.signature(cls).parameters if name in known]
            cls.__doc__ = inspect.cleandoc(cls.__doc__).replace("Args:", "\n".join(["Args:", *lines]), 1)
        return cls

    return decorate
