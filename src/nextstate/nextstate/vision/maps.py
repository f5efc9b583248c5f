"""What the network says about each cell of an image, a cell being 4 x 4 pixels."""

import numpy as np

from nextstate.core.arrays import Array

STRIDE = 4  # pixels across a cell
PATCHES = 64  # into which the object's surface is divided

# The channels of its output.
CENTRE = 0  # logit that the object's centre is near
OFFSET = slice(1, 3)  # from the cell to that centre, in cells
SIZE = 3  # log of the bounding sphere's diameter, in crop widths
VISIBLE = 4  # logit that the cell shows the object
OUTLINE = slice(5, 5 + STRIDE**2)  # for each pixel, logit that the object is there, seen or hidden
PATCH = slice(OUTLINE.stop, OUTLINE.stop + PATCHES)  # logits of the patch of surface that is there
CHANNELS = PATCH.stop

FILL = 0.9  # the share of a crop's width that the bounding sphere takes
SEARCH_AREA = 48_000  # pixels of the largest image to search, where the object allows
OUTSIDE = 110  # the grey of whatever lies beyond an image's edge


def cell_centres(cells: int) -> Array:
    """The pixel coordinate of the middle of each cell in a row."""
    return np.asarray(STRIDE * np.arange(cells) + (STRIDE - 1) / 2, np.float64)
