"""All arithmetic of the network. Compiled once for each instruction set and precision.

Each file uses only those above it, except that layout.pyx looks up the activations' names.
"""

cimport cython
cimport numpy as cnp

cnp.import_array()

# The machine
include "machine/vector.pyx"
include "machine/elementary.pyx"
include "machine/memory.pyx"
include "machine/team.pyx"
include "machine/pairs.pyx"
include "machine/tile.pyx"
include "machine/thin.pyx"

# Memory layout, and reading the data
include "data/source.pyx"
include "data/feature.pyx"
include "data/runs.pyx"
include "data/layout.pyx"
include "data/encoder.pyx"
include "data/gather.pyx"
include "data/order.pyx"

# The method
include "method/rounding.pyx"
include "method/activation.pyx"
include "method/dropout.pyx"
include "method/lookup.pyx"
include "method/net.pyx"
include "method/loss.pyx"
include "method/delta.pyx"
include "method/update.pyx"
include "method/gradient.pyx"
include "method/scatter.pyx"

# The calls that Python makes
include "api/examples.pyx"
include "api/batch.pyx"
include "api/epoch.pyx"
include "api/sweep.pyx"
include "api/sums.pyx"
include "api/predict.pyx"
