# Sourced by the other scripts. They work on a copy of the project, in a folder that is removed afterwards.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/project"
git -C "$root" ls-files -z --cached --others --exclude-standard | tar -c -C "$root" --null -T - | tar -x -C "$scratch/project"

kernel_tests=(-m pytest tests/kernels/test_{kernels,properties,lookup,bfloat16}.py)

# Builds the kernels for these instruction sets in the copy, and stays there. CC and CFLAGS are honoured.
build_kernels() {
    cd "$scratch/project"
    CBP_BUILD_ISAS="$*" python setup.py --quiet build_ext --inplace
}
