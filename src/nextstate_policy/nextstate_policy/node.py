"""The policy node: the robot's state and the user's commands in, Desired out. It numbers ticks."""

import math
from dataclasses import replace

from nextstate_msgs import msg
from nextstate_msgs.srv import RunEpisode

from nextstate.core.errors import InputError
from nextstate.core.ticks import ADAPT, EpisodePlan, Measurement
from nextstate.policy.learned_runner import LearnedRunner
from nextstate.policy.motion.planning import TrajectoryPlanner
from nextstate.policy.planner import Planner
from nextstate.policy.tracking.workspace import workspace_of
from nextstate.safety.inputs.joint_states import TickPacer
from nextstate.safety.inputs.objects import mark_stale
from nextstate.sim.engine import make_engine
from nextstate_policy.base_estimate import BaseEstimatePublisher
from nextstate_policy.episodes import Episodes
from nextstate_policy.gripping import Gripping
from nextstate_policy.sensing import Sensed, Sensing
from nextstate_policy.set_points import SetPointReader
from nextstate_policy.steering import Steering
from nextstate_policy.switching import Switching
from nextstate_policy.trajectories import TrajectoryServer
from nextstate_ros import convert, topics, wire
from nextstate_ros.diagnostics import WARN, Health
from nextstate_ros.node import StackNode
from nextstate_ros.process import run_node
from nextstate_ros.states import StateReader
from nextstate_ros.turns import Turn, Turns


class PolicyNode(StackNode):
    """Steps the source simulator from each measured state."""

    name = "policy"
    parameters = ("task", "seed", "adapt", "cpus")
    urgent = True

    def load(self) -> None:
        self._source = make_engine(self.robot.source_engine, self.robot.without_objects())
        if not self.robot.has_free_base:
            workspace_of(self.robot)  # slow the first time, so not left to activation
        if self.robot.spec.policy.has_reference:
            self._trajectory_planner = TrajectoryPlanner(self.robot)

    def unload(self) -> None:
        self._source.close()

    def connect(self) -> None:
        settings = self.settings
        allowed = ADAPT[settings.adapt]
        plan = EpisodePlan(seed=settings.seed, layers=allowed, stop_when_near=True)
        self._planner = Planner(self._source, plan)
        self._obstruction = ""  # the last that was logged
        if self.robot.spec.policy.has_reference and not settings.exercises:
            self._planner.hold()
        self._episodes = Episodes(self._planner, settings.simulated, allowed)
        self._states = StateReader(self, self._start_over)
        self._start_over()
        self._squared_error, self._errors = 0.0, 0
        self._desired = self.publisher(topics.DESIRED)
        self._reference = self.publisher(topics.REFERENCE)
        turns = Turns(settings.lockstep)
        self.subscribe(topics.STEP, turns.take(Turn.STEP, self._on_step))
        self.subscribe(topics.ESTIMATE, turns.take(Turn.ESTIMATE, self._on_estimate))
        spec = self.robot.spec
        is_steered = spec.policy.is_learned and spec.task.kind == "velocity"
        self._steering, self._steered_plan = (
            Steering(self) if is_steered else None,
            self._planner.plan,
        )
        self._trajectories = self._take_commands()
        self._switching = self._take_gamepad()
        is_estimated = self.robot.has_free_base and spec.base.state == "estimate"
        self._base_estimate = BaseEstimatePublisher(self) if is_estimated else None
        self._sensing = Sensing(self, turns.take(Turn.INPUT, self._on_state))
        self._timed_tick = self.meter.around(self._run_tick)
        self.serve(RunEpisode, "episode", self._on_episode)
        if not settings.lockstep:
            self.every(0.25, self._check_client, wakes=False)

    def disconnect(self) -> None:
        if self._trajectories:
            self._trajectories.close()
        self._planner.close()

    def health(self) -> Health:
        rms = math.sqrt(self._squared_error / max(self._errors, 1))
        self._squared_error, self._errors = 0.0, 0
        values = {"tracking_error_rad": f"{rms:.5f}"}
        if self._switching:
            values["policy"] = self._switching.selected
        if self._planner.uncorrected:
            values["uncorrected"] = self._planner.uncorrected
        problem = self._sensing.problem or self._states.problem or self._obstruction
        return Health(WARN, problem, values) if problem else Health(values=values)

    def _take_commands(self) -> TrajectoryServer | None:
        planner, self._clocks = self._planner, (0.0, 0.0)
        self._gripping = Gripping(self) if self.robot.gripper_joints else None
        if planner.commander is None:
            return None
        SetPointReader(self, planner.commander, self._gripping.gripper if self._gripping else None)
        return TrajectoryServer(
            self,
            planner.commander,
            self._trajectory_planner,
            lambda: planner.refusal,
            lambda: self._clocks,
        )

    def _take_gamepad(self) -> Switching | None:
        runner = self._planner.runner
        if not (self.robot.has_free_base and isinstance(runner, LearnedRunner)):
            return None
        switching = Switching(self, runner)
        if self._steering:
            self._steering.listen_to_gamepad(lambda: runner.velocity_range, switching.select_next)
        return switching

    def _start_over(self) -> None:
        self._due: tuple[Measurement, float] | None = None  # with the robot's own stamp
        self._pacer = TickPacer(self.robot)
        self._tick = 0
        self._episodes.on_reset()

    def _on_state(self, sensed: Sensed) -> None:
        if self._gripping:
            self._gripping.on_state(sensed.joints)
        measurement = self._states.read(sensed.joints)
        if measurement and (self.settings.lockstep or self._pacer.due(measurement.stamp)):
            self._due = sensed.added_to(measurement), self._states.stamp
            if self.settings.lockstep or self._tick == 0:
                self.caught_up()

    def caught_up(self) -> None:
        """After a delay only the newest state starts a tick: stale commands would do harm."""
        due, self._due = self._due, None
        if due is not None:
            self._timed_tick(replace(due[0], tick=self._tick), due[1])

    def _run_tick(self, measurement: Measurement, stamp: float) -> None:
        if self._steering:
            self._steer(self._steering)
        self._clocks = measurement.stamp, stamp
        desired = mark_stale(self._planner.desire(measurement), self.robot, self._planner.runner)
        message = convert.desired_message(desired)
        message.tick.episode, message.tick.outcome = self._episodes.label
        self._desired.publish(message)
        # Tick 0 starts the run for every node, so it is repeated until the monitor has answered.
        self._tick += self._tick > 0
        self._report_obstruction()
        if self._gripping and (commander := self._planner.commander):
            self._gripping.tick(commander.grip, may_move=not self._planner.refusal)
        if self._reference.get_subscription_count():
            self._reference.publish(wire.joint_state_message(self.robot, stamp, desired.reference))
        if self._base_estimate:
            self._base_estimate.publish(desired.measurement.state.floating_base, stamp)
        error = self._planner.asked - measurement.state.position
        self._squared_error += float(error @ error)
        self._errors += len(error)

    def _report_obstruction(self) -> None:
        commander = self._planner.commander
        why = (
            commander.obstruction
            if commander and commander.is_active
            else self._planner.obstruction
        )
        why = why and f"holding still: {why}"
        if why and why != self._obstruction:
            self.warn(why)
        self._obstruction = why

    def _steer(self, steering: Steering) -> None:
        if self._planner.plan is not self._steered_plan:
            self._steered_plan = self._planner.plan
            steering.forget_if_stale()
        self._planner.steer(steering.velocity)

    def _on_step(self, message: msg.Step) -> None:
        if self._tick == 0 and message.tick.number == 0 and len(message.proposed):
            self._tick = 1
        self._planner.on_step(convert.step_of(message))
        if message.tick.outcome:
            self._episodes.on_end(message.tick.episode, message.tick.outcome)

    def _on_estimate(self, message: msg.Estimate) -> None:
        self._planner.on_estimate(convert.estimate_of(message))

    def _on_episode(self, request: RunEpisode.Request, response: RunEpisode.Response) -> object:
        try:
            if request.plan:
                self._episodes.request(request.id, convert.plan_of(request.plan))
            else:
                self._episodes.cancel(request.id)
            response.success, response.message = True, self._planner.obstruction
        except InputError as error:
            response.message = str(error)
        return response

    def _check_client(self) -> None:
        if self._episodes.abandon_if_orphaned():
            self.warn("the client went silent during its episode: holding still")


def main() -> None:
    run_node(PolicyNode)
