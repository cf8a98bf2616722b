#!/usr/bin/env bash
# The whole test suite against an installed wheel, in a new environment.
# Usage: test-wheel.sh WHEEL PYTHON [--oldest], where --oldest takes each dependency at its lower bound.
wheel=$(realpath "${1:?give a wheel}") python=${2:?give a Python interpreter}
source "$(dirname "$0")/common.sh"

"$python" -m venv "$scratch/user"
"$python" "$root/scripts/requirements.py" "${@:3}" > "$scratch/requirements.txt"
"$scratch/user/bin/pip" install -q "${wheel}[test]" -r "$scratch/requirements.txt"
cd "$scratch/project"
rm cbp/__init__.py # so the wheel is imported, while the manual's links to the source still resolve
"$scratch/user/bin/pytest"
