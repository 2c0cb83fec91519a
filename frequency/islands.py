"""The separate patches of paint in a mask, gathered into a few groups to be worked on apart."""

import math

import numpy as np
from scipy import ndimage
from torch import Tensor

from .frame import Box, crop_sides
from .masks import BLANK

MOST_REGIONS = 16
SPECK = 9  # painted pixels; an island this small is a slip of the hand
GRID, LEAST_CELL = 512, 4  # paint is looked at in cells: this many a side, of this many pixels
MOST_ISLANDS = 256  # more are joined on a coarser grid before any two are compared
CLOSE = 0.25  # islands merge if their gap is this share of the smaller one's crop


def islands(mask: Tensor, area: float) -> list[Box]:
    """Boxes that do not overlap, and hold all paint of (height, width) but its specks.

    `area` is the model's, which says how much of its surroundings an island is seen with.
    """
    painted = (mask > BLANK).cpu().numpy()
    cell = max(math.ceil(max(painted.shape) / GRID), LEAST_CELL)
    counts = _summed(painted, cell)
    labels, _ = ndimage.label(counts, np.ones((3, 3)))
    cells = (np.bincount(labels.ravel(), counts.ravel()) > SPECK)[labels]
    while (found := ndimage.label(cells, np.ones((3, 3))))[1] > MOST_ISLANDS:
        cells, cell = _summed(cells, 2) > 0, 2 * cell
    spans = [[[y.start, x.start], [y.stop, x.stop]] for y, x in ndimage.find_objects(found[0])]
    if not spans:
        return []
    return [_tight(painted, *corners) for corners in _merged(cell * np.array(spans), area)]


def _summed(values: np.ndarray, cell: int) -> np.ndarray:
    rows = [values[top : top + cell].sum(0, np.int32) for top in range(0, len(values), cell)]
    return np.add.reduceat(rows, np.arange(0, values.shape[1], cell), 1)


def _merged(boxes: np.ndarray, area: float) -> np.ndarray:
    """Boxes are (count, 2, 2): where each starts and ends. The closest pair merges first."""
    while len(boxes) > 1:
        starts, ends = boxes[:, 0], boxes[:, 1]
        gaps = np.maximum(starts[:, None] - ends, starts - ends[:, None]).max(2)
        crops = crop_sides(ends - starts, area).min(1)
        apart = gaps / np.minimum(crops[:, None], crops)
        np.fill_diagonal(apart, np.inf)
        pair = list(np.unravel_index(apart.argmin(), apart.shape))
        if apart.min() > CLOSE and len(boxes) <= MOST_REGIONS:
            break
        boxes[pair[0]] = starts[pair].min(0), ends[pair].max(0)
        boxes = np.delete(boxes, pair[1], 0)
    return boxes


def _tight(painted: np.ndarray, start: np.ndarray, end: np.ndarray) -> Box:
    part = painted[start[0] : end[0], start[1] : end[1]]
    rows, columns = np.flatnonzero(part.any(1)) + start[0], np.flatnonzero(part.any(0)) + start[1]
    top, left = int(rows[0]), int(columns[0])
    return Box(top, left, int(rows[-1]) + 1 - top, int(columns[-1]) + 1 - left)
