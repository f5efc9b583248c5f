"""Online identification: follows the physics layer and the timing from the monitor's Steps."""

import numpy as np

from nextstate.control.model import UNKNOWN_TIMING, Model
from nextstate.core.arrays import Array
from nextstate.core.ticks import ESTIMATE_EVERY, Estimate, Measurement, Mode, Step
from nextstate.estimation.grid import TickGrid
from nextstate.estimation.noise import RunningNoise
from nextstate.robot.robot import Robot
from nextstate.sim.motor import CommandHistory
from nextstate.sysid.online.contact import ContactGate
from nextstate.sysid.online.grasps import Grasps
from nextstate.sysid.online.rls import GaussianEstimate
from nextstate.sysid.online.rotors import RoughRotors
from nextstate.sysid.online.shrinkage import Shrinkage
from nextstate.sysid.online.step_response import StepFit, StepResponses
from nextstate.sysid.online.tracking import ParameterTracker
from nextstate.sysid.rows.smoothing import row_stride
from nextstate.sysid.rows.source import make_rows
from nextstate.sysid.rows.unknowns import Unknowns

_SIGMAS = 2.0  # standard deviations
_HEAVY_SIDE = 0.5  # standard deviations
_SHRINK_EVERY = 2  # updates
_TRAVEL_TIME, _LEAST_TRAVEL = 0.3, 0.01  # s, rad: with less, the robot stands still
_YOUTH = 3.0  # s of motion for which the arming test's evidence counts


class Identifier:
    """Learns only while the stack is in control and the robot moves freely."""

    _mode: Mode

    def __init__(self, robot: Robot, model: Model | None = None) -> None:
        self._robot = robot
        self._untrained = Model.untrained(robot)
        self._stride = row_stride(robot.period)
        self.grasps = Grasps(robot)
        self._forget_history()
        self.load_model(model)
        self.physics = self._unknowns.physics
        self.names = tuple(self.physics.names)

    def load_model(self, model: Model | None) -> None:
        """Start over from a model's estimate."""
        self.model = model or self._untrained
        self._unknowns = Unknowns(self._robot, self.model.timing)
        # A coarse tick has few timings to choose from, and must not seem surer for that.
        size = self._unknowns.size
        blind = self._unknowns.deviation(self.model.timing, np.zeros(size), np.eye(size))
        self._timing_inflation = max(UNKNOWN_TIMING / blind, 1.0)
        self._source = make_rows(self._robot, self._unknowns, self.model)
        self._tracker = ParameterTracker(self._robot, self._unknowns, self.model, self._untrained)
        self._shrinkage = None if self.model.id else Shrinkage(self._unknowns, self._tracker.belief)
        is_blind = self._robot.servo.is_identity and not self.model.id
        self._rough = RoughRotors(self._robot) if is_blind else None
        self._tested: StepFit | None = None
        self._shrunk, self._updates = self._tracker.belief, 0
        self._rows: list[Array] = []
        self._gate = ContactGate(self._stride * self._robot.period, self._shrunk)
        self._linearise()

    def on_step(self, step: Step) -> Estimate | None:
        """Take one Step, and answer every ``ESTIMATE_EVERY``-th with the estimate."""
        tick = step.measurement.tick
        if tick == 0:
            self._forget_history()
            self.load_model(self.model)
        is_moving = self._is_moving(step.measurement.state.position)
        self._note_surface(step)
        is_moving &= not self._is_at_surface
        if is_moving and tick % self._stride == 0:  # at rest a load is reported as a contact too
            self._go_back_to(self._gate.update(step.contact is not None, self._tracker.belief))
        self._add(step.measurement, is_moving)
        if self._rough and self._is_young and not self._is_at_surface:
            known = self._unknowns.candidates, self._sensors.noise.velocity
            self._tested = self._responses.add(step, *known) or self._tested
        self._sent.push(step.command if step.mode.in_control else None)
        alarmed = step.mode is Mode.CAUTION and self._mode is Mode.RUNNING
        alarmed = alarmed and not (self._gate.is_closed or self._is_at_surface)
        self._mode = step.mode
        has_grasped = self.grasps.is_carried_off(is_moving and step.mode.in_control)
        if (alarmed or has_grasped or self._source.has_jumped) and self._tracker.expect_change():
            self._rows.clear()
            self._source.restart()
            self._linearise()
        self._source.has_jumped = False
        if self._rows and tick % self._stride == 0:
            rows = np.concatenate(self._rows)
            if not self._tracker.update(rows, self._point, self._source.caution):
                self._source.restart()
            self._rows.clear()
            self._updates += 1
            if self._shrinkage and self._updates % _SHRINK_EVERY == 0:
                self._shrunk = self._shrinkage.apply(self._tracker.belief)
            self._linearise()
        return self.estimate(tick) if tick % ESTIMATE_EVERY == ESTIMATE_EVERY - 1 else None

    def estimate(self, tick: int) -> Estimate:
        """The present estimate."""
        belief, unknowns = self._tracker.belief, self._unknowns
        used = self._shrunk if self._shrinkage else belief
        timing = unknowns.likeliest(used.values, used.covariance)
        deviation = self._timing_inflation * unknowns.deviation(
            timing, belief.values, belief.covariance
        )
        # Bounding the filter's own state would set it at odds with its covariance.
        values = self.physics.plausible(used.values[: unknowns.count])
        deviations = belief.deviations[: unknowns.count]
        # Until a joint reverses, friction looks like any constant torque, and a wild estimate
        # would kick the joint when it does. So only a significant change is passed on.
        friction = self.physics.dry_friction
        change = values[friction] - self.model.values[friction]
        values[friction] -= change * np.minimum(
            (_SIGMAS * deviations[friction]) ** 2 / (change**2 + 1e-30), 1.0
        )
        if self._rough:
            # Rotors take over whatever is shrunk away, and feedback on too much is unstable.
            rotors = self.physics.rotor_inertia
            values[rotors] = np.minimum(values[rotors], np.maximum(belief.values[rotors], 0.0))
        if (tested := self._tested) and self._is_young:
            # Until a joint reverses, its friction and its load pass for inertia too.
            rotors = self.physics.rotor_inertia
            values[rotors] = np.minimum(values[rotors], tested.inertia)
            if deviation > tested.deviation:
                timing, deviation = tested.timing, tested.deviation
        return Estimate(tick, self.model.id, values, deviations, timing, deviation)

    def close(self) -> None:
        """It holds nothing."""

    @property
    def _is_young(self) -> bool:
        return self._updates * self._stride * self._robot.period < _YOUTH

    def _forget_history(self) -> None:
        self._responses = StepResponses(self._robot)
        self._sensors = RunningNoise(len(self._robot.joints), self._robot.period)
        self._sent = CommandHistory(self._robot.period)
        self._mode = Mode.DISARMED
        self._grid = TickGrid(self._robot.period)
        self._recent_position: Array | None = None
        self._is_at_surface = False

    def _note_surface(self, step: Step) -> None:
        """The tool is usually said to be at a surface before it touches."""
        was_there, self._is_at_surface = self._is_at_surface, step.touch is not None
        if was_there or not self._is_at_surface:
            return
        self._rows.clear()
        if (felt := step.external) and (np.abs(felt.wrench) > _SIGMAS * felt.deviation)[:3].any():
            self._go_back_to(self._gate.before_surface())

    def _go_back_to(self, belief: GaussianEstimate | None) -> None:
        if belief is None:
            return
        self._tracker.go_back_to(belief)
        self._shrunk = self._shrinkage.apply(belief) if self._shrinkage else belief
        self._rows.clear()
        self._source.restart()
        self._linearise()

    def _linearise(self) -> None:
        """About what the evidence supports, but with rotors as heavy as they roughly look.

        Where the robot seems light each row seems to say more, so a filter gets trapped there.
        """
        leader, unknowns = self._tracker.leader, self._unknowns
        values = (self._shrunk if self._shrinkage else leader).values
        own = unknowns.physics.plausible(values[: unknowns.count])
        if self._rough:
            rotors = unknowns.physics.rotor_inertia
            plausible = (leader.values + _HEAVY_SIDE * leader.deviations)[rotors]
            own[rotors] = np.maximum(np.minimum(self._rough.inertia, plausible), own[rotors])
        self._point = np.concatenate([own, values[unknowns.count :]])
        self._source.use(self._point, leader.values, leader.deviations)

    def _add(self, measurement: Measurement, is_moving: bool) -> None:
        (state, follows), sent = self._grid.place(measurement), self._sent.commands
        self._sensors.read(state, follows)
        state = self._sensors.corrected(state)
        is_usable = follows and self._sensors.is_known and not self._robot.on_stop(state.position)
        if sent is None or not is_usable or self._gate.is_closed or self._is_at_surface:
            self._source.restart()
            if self._rough:
                self._rough.restart()
            return
        if self._rough:
            self._rough.add(state, sent[0])
        if (rows := self._source.add(state, sent, self._sensors.noise)) is not None and is_moving:
            self._rows.append(rows)

    def _is_moving(self, position: Array) -> bool:
        """Judged by position, since noise can make a still robot's velocity look like motion."""
        recent = position if self._recent_position is None else self._recent_position
        travel = position - recent
        self._recent_position = recent + self._robot.period / _TRAVEL_TIME * travel
        return bool(max(map(abs, travel.tolist())) > _LEAST_TRAVEL)
