"""From the network's description of a close-up to the pose whose render agrees with it best.

Stored templates give the rotation roughly. The render's outline is then moved onto the
network's and onto the image's own edges, which fixes the distance even where the rotation is
ambiguous.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse, special
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from nextstate.core.arrays import Array
from nextstate.vision import maps
from nextstate.vision.crops import View
from nextstate.vision.edges import Edges, outline_pixels
from nextstate.vision.raster import Raster
from nextstate.vision.shape import NOTHING, Shape, even_rotations

_HYPOTHESES = 3
_CONTENDING = 0.85  # of the best template's score, above which another gets a hypothesis
_SAME = np.cos(np.radians(30) / 2)  # quaternions with a larger dot product are one hypothesis
_TEMPERATURE = 6.0  # cells are not independent, so their summed evidence overstates
_BLURS = (2.5, 1.2, 1.2, 1.2, 1.2)  # pixels, at each step of matching the outlines
_OUTLIER = 0.15  # a larger difference between the blurred outlines counts for less
_NOISE = 0.35  # of that difference, allowing for neighbours sharing their errors
_EDGE_NOISE = 0.35  # pixels
_PRIOR = np.array([0.15, 0.15, 0.15, 0.3, 0.3, 0.3])  # rad of rotation; diameters; log distance


class Evidence(NamedTuple):
    """The network's probabilities for a view, and the view's own edges."""

    outline: Array  # (size, size)
    visible: Array  # (cells, cells)
    patches: Array  # (cells, cells, PATCHES)
    edges: Edges


@dataclass(frozen=True)
class Fit:
    """A pose of the ``Shape`` in the real camera's frame."""

    rotation: Array
    centre: Array  # diameters
    score: float  # the log likelihood of its render, less that of an empty one
    overlap: float  # intersection over union of its outline and the network's
    agreement: float  # nats a cell by which its patches are likelier than any at random

    @property
    def quality(self) -> float:
        """How well the mesh explains what the network saw. What is usual depends on the object."""
        return float(np.log(self.overlap + 0.01) + self.agreement)


class _Wanted(NamedTuple):
    """What a render is moved towards."""

    outlines: dict[float, Array]  # by blur
    trust: Array  # (cells, cells), in them
    edges: Edges


class _Terms(NamedTuple):
    """Of a sum of weighted squares."""

    points: Array  # (n, 3) of the shape
    slope: Array  # (n, 2): how a difference changes as its point moves in the image
    difference: Array
    weights: Array


class Fitter:
    """For one object."""

    def __init__(self, shape: Shape, templates: NDArray[np.uint8]) -> None:
        self._shape, self._nearest_patch = shape, KDTree(shape.patches)
        self._quaternions = even_rotations(len(templates)).as_quat()
        flat = templates.reshape(len(templates), -1)
        rows, cells = np.nonzero(flat != NOTHING)
        columns = (cells * maps.PATCHES + flat[rows, cells]).astype(np.int32)
        self._templates = sparse.csr_array(
            (np.ones(len(rows), np.float32), (rows.astype(np.int32), columns)),
            (len(flat), flat.shape[1] * maps.PATCHES),
        )

    def fit(
        self, evidence: Evidence, view: View, quick: bool = False, expected: Array | None = None
    ) -> Fit:
        """The object is taken to fill the view roughly as ``View.of`` has it.

        An ``expected`` rotation decides between those that explain the view about as well.
        """
        cells = len(evidence.visible)
        inside = evidence.outline.reshape(cells, maps.STRIDE, cells, maps.STRIDE).mean((1, 3))
        by_patch = np.log(0.05 + 0.95 * maps.PATCHES * evidence.patches) * inside[..., None]
        gains = special.logit(np.clip(inside, 0.03, 0.97))[..., None] + by_patch
        scores = self._templates @ gains.astype(np.float32).ravel()
        leaning = np.zeros(4)  # a rotation gains the square of its quaternion's product with this
        if expected is not None:
            most = (1 - _CONTENDING) * abs(scores.max())
            leaning = np.sqrt(most) * Rotation.from_matrix(view.axes.T @ expected).as_quat()
        scores = scores + (self._quaternions @ leaning) ** 2
        seen = ndimage.uniform_filter(evidence.visible, 3) / (
            ndimage.uniform_filter(inside, 3) + 0.01
        )
        trust = np.clip(seen, 0.3, 1.0) ** 2  # the outline of a hidden part is a guess
        outlines = {blur: ndimage.gaussian_filter(evidence.outline, blur) for blur in set(_BLURS)}
        wanted = _Wanted(outlines, trust, evidence.edges)

        fits = []
        for start in self._hypotheses(scores, 1 if quick else _HYPOTHESES):
            rotation, centre = self._refine(start, wanted, view, _BLURS[: 3 if quick else None])
            raster = self._shape.render(view.matrix, rotation, centre, view.size)
            covered = raster.face >= 0
            rows, cols = np.nonzero(covered)
            patch = self._nearest_patch.query(self._shape.points(raster, rows, cols))[1]
            agreement = by_patch[rows // maps.STRIDE, cols // maps.STRIDE, patch].sum()
            outline = evidence.outline[covered]
            score = (agreement + special.logit(np.clip(outline, 0.03, 0.97)).sum()) / maps.STRIDE**2
            score += (Rotation.from_matrix(rotation).as_quat() @ leaning) ** 2
            overlap = outline.sum() / (len(rows) + evidence.outline.sum() - outline.sum() + 1e-9)
            pose = view.axes @ rotation, view.axes @ centre
            figures = score, overlap, agreement / max(len(rows), 1)
            fits.append(Fit(*pose, *map(float, figures)))
        return max(fits, key=lambda fit: fit.score)

    def _hypotheses(self, scores: Array, most: int) -> list[Array]:
        """The likeliest rotations that differ, each the mean of the templates around it."""
        best = np.argpartition(scores, -min(400, len(scores)))[-400:]
        best = best[scores[best] >= scores.max() - (1 - _CONTENDING) * abs(scores.max())]
        quaternions, scores = self._quaternions[best], scores[best]
        found: list[Array] = []
        while len(scores) and len(found) < most:
            dots = quaternions @ quaternions[scores.argmax()]
            same = np.abs(dots) > _SAME
            weights = np.sign(dots[same]) * special.softmax(scores[same] / _TEMPERATURE)
            found.append(Rotation.from_quat(weights @ quaternions[same]).as_matrix())
            quaternions, scores = quaternions[~same], scores[~same]
        return found

    def _refine(
        self, rotation: Array, wanted: _Wanted, view: View, blurs: tuple[float, ...]
    ) -> tuple[Array, Array]:
        """Gauss and Newton's steps. The pose is in the view's frame."""
        centre, moved = np.array([0, 0, view.focal / (maps.FILL * view.size)]), np.zeros(6)
        for blur in blurs:
            raster = self._shape.render(view.matrix, rotation, centre, view.size)
            if not (raster.face >= 0).any() or (raster.face >= 0).all():
                break
            terms = [self._outline_terms(raster, wanted, blur)]
            if blur == _BLURS[-1]:
                terms.append(self._edge_terms(raster, wanted))
            points, slope, difference, weights = map(np.concatenate, zip(*terms, strict=True))
            arm = points @ rotation.T
            point = arm + centre
            # How each difference changes as its point moves in space.
            along = np.column_stack([slope, -(slope * point[:, :2]).sum(1) / point[:, 2]])
            along *= view.focal / point[:, 2:]
            jacobian = np.column_stack([np.cross(arm, along), along[:, :2], along @ centre])
            weighted = jacobian.T * weights
            step = -np.linalg.solve(
                weighted @ jacobian + np.diag(_PRIOR**-2), weighted @ difference + moved / _PRIOR**2
            )
            moved += step
            rotation = Rotation.from_rotvec(step[:3]).as_matrix() @ rotation
            centre = centre * np.exp(step[5]) + np.array([step[3], step[4], 0.0])
        return rotation, centre

    def _outline_terms(self, raster: Raster, wanted: _Wanted, blur: float) -> _Terms:
        """Lucas and Kanade's, at the render's edge."""
        covered, outline = raster.face >= 0, wanted.outlines[blur]
        inner, outer = outline_pixels(covered)
        rendered = ndimage.gaussian_filter(covered.astype(float), blur)
        images = np.array([outline - rendered, *np.gradient(outline + rendered)])
        difference, down, across = (images[:, *inner] + images[:, *outer]) / 2
        weights = wanted.trust[*inner // maps.STRIDE] / (1 + (difference / (_OUTLIER * blur)) ** 2)
        points, slope = self._shape.points(raster, *inner), np.column_stack([across, down]) / 2
        return _Terms(points, slope, difference, weights / _NOISE**2)

    def _edge_terms(self, raster: Raster, wanted: _Wanted) -> _Terms:
        """From the render's outline to the image's own edges."""
        found = wanted.edges.match(raster.face >= 0)
        weights = wanted.trust[*found.pixels // maps.STRIDE] * found.clarity / _EDGE_NOISE**2
        points = self._shape.points(raster, *found.pixels)
        return _Terms(points, found.normals[::-1].T, -found.away, weights)
