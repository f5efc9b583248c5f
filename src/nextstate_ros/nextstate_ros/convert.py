"""Between the core's tick types and the messages that mirror them."""

import json
from array import array
from collections.abc import Sequence
from dataclasses import asdict
from functools import lru_cache

import numpy as np
from builtin_interfaces.msg import Time
from nextstate_msgs import msg
from pydantic import TypeAdapter

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.ticks import (
    Base,
    Desired,
    EpisodePlan,
    Estimate,
    ExternalForce,
    Gains,
    Imu,
    Layers,
    Measurement,
    Mode,
    Proposal,
    Restraint,
    State,
    Step,
    Timing,
    Touch,
)

_PLAN = TypeAdapter(EpisodePlan)


def pack(values: Array | None) -> "array[float]":
    """The one form that a message takes without checking each element."""
    return array("d", b"" if values is None else np.asarray(values, dtype=float).tobytes())


def unpack(values: Sequence[float]) -> Array | None:
    """An empty array is an absent value."""
    return np.array(values) if len(values) else None


def time_message(seconds: float) -> Time:
    """Seconds as a ROS time."""
    whole, nanoseconds = divmod(round(seconds * 1e9), 10**9)
    return Time(sec=whole, nanosec=nanoseconds)


def seconds_of(time: Time) -> float:
    """A ROS time in seconds."""
    return float(time.sec + time.nanosec * 1e-9)


def tick_message(measurement: Measurement, reference: State | None) -> msg.Tick:
    """What all messages of one tick share. The nodes hand it on as it is."""
    return msg.Tick(
        number=measurement.tick,
        stamp=float(measurement.stamp),
        position=pack(measurement.state.position),
        velocity=pack(measurement.state.velocity),
        effort=pack(measurement.effort),
        base=_pack_row(measurement.state.base),
        imu=_pack_row(measurement.imu),
        objects=pack(measurement.objects),
        sensor_wrench=pack(measurement.sensor_wrench),
        reference_position=pack(reference.position if reference else None),
        reference_velocity=pack(reference.velocity if reference else None),
    )


def _pack_row(part: Base | Imu | Touch | ExternalForce | None) -> "array[float]":
    return pack(part.row() if part else None)


def _state(position: Sequence[float], velocity: Sequence[float], base: Sequence[float]) -> State:
    return State(np.array(position), np.array(velocity), Base.of(np.array(base)) if base else None)


def _touch(values: Sequence[float]) -> Touch | None:
    return Touch.of(np.array(values)) if len(values) else None


def _pack_gains(gains: Gains | None) -> "array[float]":
    return pack(np.concatenate([gains.stiffness, gains.damping]) if gains else None)


def _gains(values: Sequence[float]) -> Gains | None:
    return Gains(*np.reshape(values, (2, -1))) if len(values) else None


class _TickReader:
    """Remembers the last tick, which the nodes of one process hand on as it is."""

    _tick: msg.Tick | None = None

    def __call__(self, tick: msg.Tick) -> tuple[Measurement, State]:
        """The measurement and the reference."""
        if tick is not self._tick:
            state = _state(tick.position, tick.velocity, tick.base)
            imu = Imu.of(np.array(tick.imu)) if tick.imu else None
            objects = np.reshape(tick.objects, (-1, 8)) if tick.objects else None
            sensed = unpack(tick.effort), imu, objects, unpack(tick.sensor_wrench)
            self._content = (
                Measurement(tick.number, tick.stamp, state, *sensed),
                State(np.array(tick.reference_position), np.array(tick.reference_velocity)),
            )
            self._tick = tick
        return self._content


_read_tick = _TickReader()


def desired_message(desired: Desired) -> msg.Desired:
    return msg.Desired(
        tick=tick_message(desired.measurement, desired.reference),
        start_position=pack(desired.start.position),
        start_velocity=pack(desired.start.velocity),
        start_base=_pack_row(desired.start.base),
        action=pack(desired.action),
        next_position=pack(desired.next.position),
        next_velocity=pack(desired.next.velocity),
        next_base=_pack_row(desired.next.base),
        layers=_layers_text(desired.layers),
        direct=pack(desired.direct),
        goal_position=pack(desired.goal.position if desired.goal else None),
        goal_velocity=pack(desired.goal.velocity if desired.goal else None),
        lead=float(desired.lead),
        gains=_pack_gains(desired.gains),
        touch=_pack_row(desired.touch),
    )


def desired_of(message: msg.Desired) -> Desired:
    return Desired(
        *_read_tick(message.tick),
        _state(message.start_position, message.start_velocity, message.start_base),
        np.array(message.action),
        _state(message.next_position, message.next_velocity, message.next_base),
        _layers_of(message.layers),
        unpack(message.direct),
        _state(message.goal_position, message.goal_velocity, ()) if message.goal_position else None,
        message.lead,
        _gains(message.gains),
        _touch(message.touch),
    )


def proposal_message(proposal: Proposal, tick: msg.Tick) -> msg.Proposal:
    return msg.Proposal(
        tick=tick,
        command=pack(proposal.command),
        familiarity=proposal.familiarity,
        disturbance=pack(proposal.disturbance),
        authority=float(proposal.restraint.authority),
        bandwidth=float(proposal.restraint.bandwidth),
        contact=pack(proposal.contact),
        action=pack(proposal.action),
        gains=_pack_gains(proposal.gains),
        touch=_pack_row(proposal.touch),
    )


def proposal_of(message: msg.Proposal) -> Proposal:
    command, disturbance = np.array(message.command), unpack(message.disturbance)
    restraint = Restraint(message.authority, message.bandwidth)
    (measurement, reference), contact = _read_tick(message.tick), unpack(message.contact)
    known = message.familiarity, disturbance, restraint, contact
    asked = unpack(message.action), _gains(message.gains), _touch(message.touch)
    return Proposal(measurement, reference, command, *known, *asked)


def step_message(step: Step, tick: msg.Tick) -> msg.Step:
    return msg.Step(
        tick=tick,
        mode=step.mode.value,
        command=pack(step.command),
        proposed=pack(step.proposed),
        disturbance=pack(step.disturbance),
        authority=float(step.restraint.authority),
        bandwidth=float(step.restraint.bandwidth),
        contact=pack(step.contact),
        halts=step.halts,
        touch=_pack_row(step.touch),
        external=_pack_row(step.external),
    )


def step_of(message: msg.Step) -> Step:
    measurement, reference = _read_tick(message.tick)
    return Step(
        measurement,
        Mode(message.mode),
        unpack(message.command),
        unpack(message.proposed),
        reference if len(reference.position) else None,
        unpack(message.disturbance),
        Restraint(message.authority, message.bandwidth),
        unpack(message.contact),
        message.halts,
        touch=_touch(message.touch),
        external=ExternalForce.of(np.array(message.external)) if message.external else None,
    )


def estimate_message(estimate: Estimate, stamp: float, names: Sequence[str]) -> msg.Estimate:
    return msg.Estimate(
        tick=estimate.tick,
        stamp=stamp,
        model_id=estimate.model_id,
        names=list(names),
        values=pack(estimate.values),
        deviations=pack(estimate.deviations),
        delay=int(estimate.timing.delay),
        delay_fraction=float(estimate.timing.fraction),
        lag=float(estimate.timing.lag),
        timing_deviation=float(estimate.timing_deviation),
    )


def estimate_of(message: msg.Estimate) -> Estimate:
    values, deviations = np.array(message.values), np.array(message.deviations)
    timing = Timing(message.delay, message.lag, message.delay_fraction)
    return Estimate(
        message.tick, message.model_id, values, deviations, timing, message.timing_deviation
    )


def plan_text(plan: EpisodePlan) -> str:
    """A plan as JSON, so that a new field needs no new message."""
    return json.dumps(asdict(plan), default=np.generic.item)


def plan_of(text: str) -> EpisodePlan:
    """Read a plan that a client sent."""
    try:
        return _PLAN.validate_json(text)
    except ValueError as error:
        raise InputError(f"plan: {error}") from error


@lru_cache(maxsize=16)
def _layers_text(layers: Layers) -> str:
    return json.dumps(asdict(layers))


@lru_cache(maxsize=16)
def _layers_of(text: str) -> Layers:
    return Layers(**json.loads(text))
