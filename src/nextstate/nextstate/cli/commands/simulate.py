"""``nextstate simulate``."""

import math
from dataclasses import asdict, astuple, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nextstate.cli import output
from nextstate.core.errors import InputError
from nextstate.core.text import printable

if TYPE_CHECKING:
    from nextstate.robot.robot import Robot
    from nextstate.runtime.simulation import Sightings, Simulation

_TASK_TIME = 10.0  # s


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command()(simulate)


def simulate(
    robot: output.RobotOption,
    gap: Annotated[str, typer.Option(help="A gap file, or demo.")] = "none",
    model: Annotated[Path | None, typer.Option(help="A model folder.")] = None,
    direct: Annotated[
        bool, typer.Option("--direct", help="Send the policy's own commands.")
    ] = False,
    trajectory: Annotated[
        Path | None, typer.Option(help="A table, a bag or a file from excite, to follow.")
    ] = None,
    mapping: output.MappingOption = None,
    scene: Annotated[
        Path | None, typer.Option(help="A scene file, in place of the robot file's.")
    ] = None,
    engine: Annotated[str | None, typer.Option(help="The target's, if not the source's.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="Draws the task and the noise.")] = 0,
    duration: Annotated[
        float | None, typer.Option(help="In s. By default a trajectory's own, and else 10.")
    ] = None,
    record: Annotated[Path | None, typer.Option(help="A new folder, which becomes a bag.")] = None,
    video: Annotated[Path | None, typer.Option(help="A new .mp4 or .gif file.")] = None,
    json: output.JsonOption = False,
) -> None:
    """Run the whole stack once on a simulated robot, without ROS.

    The exit status is 1 if the run ends early.
    """
    from nextstate.core.ticks import DIRECT, EpisodePlan, Layers
    from nextstate.robot.robot import load_robot
    from nextstate.runtime import simulation
    from nextstate.runtime.trajectory_file import load_trajectory
    from nextstate.sim.gaps.gap import load_gap

    if duration is not None and not 0 < duration < math.inf:
        raise InputError(f"--duration: got {duration}. Accepted: a finite number of seconds over 0")
    loaded = load_robot(robot) if scene is None else load_robot(robot).in_scene(scene)
    if scene and loaded.has_free_base and loaded.surroundings.objects:
        raise InputError(
            f"--scene: objects are simulated around a fixed base, and {loaded.path} has "
            "floating_base: true. For its ground, give --gap"
        )
    if video:
        from nextstate.report.film import check_film, write_film

        check_film(video)
    points = (
        None if trajectory is None else load_trajectory(trajectory, loaded, mapping, output.note)
    )
    seconds = duration or (math.inf if points else _TASK_TIME)
    plan = EpisodePlan(seed, seconds, layers=DIRECT if direct else Layers())
    effects = load_gap(gap, loaded, seed)
    result = simulation.simulate(
        loaded, effects, plan, model=model, engine=engine, trajectory=points, record=record
    )
    if video:
        write_film(video, loaded, replace(result.log, objects=result.objects))
    contact = _contact(loaded, result)
    if json:
        summary = {"tracking_rms": result.tracking_rms, "stopped": result.stopped}
        if loaded.spec.task.insertion:
            summary["inserted_at"] = result.inserted_at
        if result.reward is not None:
            summary["reward"] = result.reward
        seen = {name: asdict(each) for name, each in result.sightings.items()}
        output.print_json(summary | contact | ({"sightings": seen} if seen else {}))
        raise typer.Exit(1 if result.stopped else 0)
    if result.reward is not None:  # its tracking error, of a single tick, says nothing of its task
        print(f"the task's reward per tick: {result.reward:.4g}")
    elif result.tracking_rms is not None:
        print(f"tracked within {1e3 * result.tracking_rms:.2f} mrad RMS")
    if contact:
        _print_contact(**contact)
    for name, sightings in result.sightings.items():
        _print_sightings(name, sightings)
    if loaded.spec.task.insertion:
        at = result.inserted_at
        print("not inserted" if at is None else f"inserted after {at:.1f} s")
    if result.stopped:
        print(printable(result.stopped))
        raise typer.Exit(1)
    if record and scene:  # train reads a scene from the robot file alone
        output.next_step("view", record, "--robot", robot, "--scene", scene)
    elif record and not (model or direct):
        output.next_step("train", record, "--robot", robot, "--out", f"{record}_model")
    elif record:
        output.next_step("view", record, "--robot", robot)
    else:
        print("Next: add --record DIR, to view the run or to train on it")


def _contact(robot: "Robot", result: "Simulation") -> dict[str, Any]:
    """The force on the tool, and the free objects' last poses as a scene file gives them."""
    import pinocchio
    from scipy.spatial.transform import Rotation

    if result.tool_force is None:
        return {}
    poses = {}
    for name in (each.name for each in robot.solid_objects if each.mass is not None):
        last = result.objects[name][-1]
        rpy = pinocchio.rpy.matrixToRpy(Rotation.from_quat(last[3:7]).as_matrix())
        poses[name] = {"position": last[:3].tolist(), "rpy": rpy.tolist()}
    return {"tool_force": asdict(result.tool_force), "objects": poses}


def _print_sightings(name: str, seen: "Sightings") -> None:
    images, found, *errors = astuple(seen)
    text = f"'{name}' was found in {found} of {images} images"
    if found:
        usual, largest, usual_turn, largest_turn = errors
        text += (
            f", off by a median of {1e3 * usual:.1f} mm and {math.degrees(usual_turn):.0f} degrees"
            f", and at most {1e3 * largest:.1f} mm and {math.degrees(largest_turn):.0f} degrees"
        )
    print(printable(text))


def _print_contact(tool_force: dict[str, Any], objects: dict[str, Any]) -> None:
    if tool_force["seconds"]:
        felt = tool_force["estimated_mean"]
        estimate = "no estimate" if felt is None else f"estimated {felt:.1f} N"
        print(
            f"the tool touched for {tool_force['seconds']:.2f} s: peak {tool_force['peak']:.1f} N, "
            f"mean {tool_force['mean']:.1f} N ({estimate})"
        )
    else:
        print("the tool touched nothing")
    for name, pose in objects.items():
        position, rpy = (", ".join(f"{each:z.3f}" for each in pose[key]) for key in pose)
        print(printable(f"'{name}' ended at [{position}] m, rpy [{rpy}] rad"))
