"""What a floating robot stands on in PyBullet: a plane, or the boxes of a ``Ground``."""

from nextstate.core.arrays import Array
from nextstate.robot.scene.ground import Paving
from nextstate.sim.pybullet.client import Client, pybullet


class Floor:
    """It is rigid and has a friction of 1, so that a contact is as the robot's shape says."""

    def __init__(self, client: Client, paving: Paving | None) -> None:
        self._client, self._paving = client, paving
        if paving is None:
            self.bodies = [self._add(self._shape(pybullet.GEOM_PLANE))]
            return
        sizes = [tuple(half) for half in paving.blocks.half_sizes.tolist()]
        shapes = {half: self._shape(pybullet.GEOM_BOX, halfExtents=half) for half in {*sizes}}
        self.bodies = [self._add(shapes[half]) for half in sizes]
        self._move(paving, list(range(len(sizes))))

    def follow(self, position: Array) -> None:
        """Keep the ground under a base."""
        if self._paving:
            self._move(self._paving, self._paving.follow(position))

    def _shape(self, kind: int, **size: tuple[float, ...]) -> int:
        return int(pybullet.createCollisionShape(kind, **size, physicsClientId=self._client.id))

    def _add(self, shape: int) -> int:
        body: int = pybullet.createMultiBody(0, shape, physicsClientId=self._client.id)
        self._client.change(body, -1, lateralFriction=1.0, contactStiffness=1e30, contactDamping=0)
        return body

    def _move(self, paving: Paving, indices: list[int]) -> None:
        for index in indices:
            centre, (w, x, y, z) = paving.blocks.centres[index], paving.blocks.turns[index]
            pose = centre.tolist(), [x, y, z, w]
            pybullet.resetBasePositionAndOrientation(self.bodies[index], *pose, self._client.id)
