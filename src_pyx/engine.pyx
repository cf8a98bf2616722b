"""All arithmetic of the network. Compiled once for each instruction set and precision.

Each file uses only those above it, except that layout.pyx looks up the activations' names.
"""

cimport cython
cimport numpy as cnp

cnp.import_array()

# The machine
include "vector.pyx"
include "elementary.pyx"
include "memory.pyx"
include "team.pyx"
include "tile.pyx"

# Where the numbers lie
include "layout.pyx"
include "source.pyx"
include "feature.pyx"
include "gather.pyx"
include "order.pyx"

# The method
include "activation.pyx"
include "dropout.pyx"
include "net.pyx"
include "loss.pyx"
include "delta.pyx"
include "update.pyx"
include "gradient.pyx"

# The calls that Python makes
include "examples.pyx"
include "batch.pyx"
include "epoch.pyx"
include "sweep.pyx"
include "sums.pyx"
include "predict.pyx"
