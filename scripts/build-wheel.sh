#!/usr/bin/env bash
# Builds the sdist, and from it a repaired Linux wheel, into dist/. Then installs the wheel with no compiler in reach.
source "$(dirname "$0")/common.sh"

cd "$scratch"
python -m venv tools
tools/bin/pip install -q build auditwheel patchelf abi3audit
# A plain link command keeps this Python's library path out of the wheel.
LDSHARED="${CC:-cc} -shared" tools/bin/python -m build --outdir built project > build.log 2>&1 || { cat build.log; exit 1; }
PATH=$scratch/tools/bin:$PATH auditwheel repair --wheel-dir repaired built/*.whl
wheel=$(echo repaired/*.whl)
tools/bin/abi3audit --strict "$wheel"
size=$(stat -c %s "$wheel")
echo "$wheel: $size bytes"
test "$size" -lt 5000000

python -m venv user
PATH=$scratch/user/bin pip install -q --only-binary :all: "$wheel"
PATH=$scratch/user/bin cbp demo

mkdir -p "$root/dist"
cp "$wheel" built/*.tar.gz "$root/dist"
