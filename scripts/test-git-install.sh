#!/usr/bin/env bash
# Installs the last commit from a git URL, and runs the demo outside the checkout.
source "$(dirname "$0")/common.sh"

cd "$scratch"
python -m venv user
user/bin/pip install -q "git+file://$root"
user/bin/cbp demo
