"""Runs a test's code in an interpreter of its own."""

import os
import subprocess
import sys
import textwrap


def python(*arguments, status=0, **environment):
    """Returns what it printed. A variable set to None is removed."""
    variables = {name: value for name, value in (os.environ | environment).items() if value is not None}
    done = subprocess.run([sys.executable, *arguments], env=variables, capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr if status else done.stdout


def script(code, **environment):
    return python("-c", "import numpy as np, cbp\n" + textwrap.dedent(code), **environment)
