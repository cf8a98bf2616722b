#!/usr/bin/env bash
# Lints the GitHub workflows, and lists the wheels that a release would build. Needs actionlint and cibuildwheel.
set -euo pipefail
cd "$(dirname "$0")/.."

actionlint
cibuildwheel --print-build-identifiers --platform linux --archs x86_64,aarch64
cibuildwheel --print-build-identifiers --platform macos --archs x86_64,arm64
cibuildwheel --print-build-identifiers --platform windows --archs AMD64
