"""The columns of ``Balance.terms``, apart from it, since a model loads without MuJoCo."""

import numpy as np

# The moment is the load's mass times its offset, and the second moment its mass times each pair
# of the offset's coordinates, which gives its rotational inertia.
PAYLOAD, MOMENT, DRY, VISCOUS, ROTOR = 0, slice(1, 4), 4, 5, 6
SECOND_MOMENT, GRAVITY, PAYLOAD_WEIGHT, TERMS = slice(7, 13), 13, 14, 15
PAIRS = np.triu_indices(3)
