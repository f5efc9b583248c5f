"""``nextstate policy train``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nextstate.cli import output
from nextstate.core import extras


def train_command(
    robot: output.RobotOption,
    recipe: Annotated[
        list[str], typer.Option(help="A shipped recipe's name, or a file. Repeat it for a sweep.")
    ],
    logs: Annotated[
        list[Path] | None, typer.Argument(help="Bags or tables, for methods that learn from them.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="A new folder, or a run to resume. The default is under runs/."),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, max=1000, help="Runs of each recipe.")] = 1,
    ray: output.RayOption = None,
    mapping: output.MappingOption = None,
    namespace: Annotated[str, typer.Option(help="The running graph's, for on_robot.")] = "",
    json: output.JsonOption = False,
) -> None:
    """Train a policy as a recipe says, and write a robot file that runs it."""
    extras.require("rl", "policy train")
    from nextstate.rl.job import usable_cores
    from nextstate.rl.runs import TrainingRun, sweep, vet
    from nextstate.rl.trainer import check, train

    names = dict.fromkeys(Path(name).stem for name in (robot, *recipe))
    run = TrainingRun(
        robot, recipe[0], out or Path("runs", "-".join(names)), logs or [], mapping, namespace
    )
    is_sweep = len(recipe) > 1 or seeds > 1 or ray is not None
    if is_sweep:
        summaries = sweep(run, recipe, seeds, ray)
    else:
        job = run.job(usable_cores(), output.progress)
        check(job)  # first, since vetting takes longer
        vet(job)
        summaries = [train(job)]
    if json:
        output.print_json({"runs": summaries} if is_sweep else summaries[0])
    else:
        _print(summaries)


def _print(summaries: list[dict[str, Any]]) -> None:
    for each in summaries:
        print(
            f"{each['robot']}: return {each['return']:.4g} in simulation, where "
            f"{each['falls']:.0%} of episodes fell, after {each['simulator_steps']:,} steps"
        )
        if each["beyond_limits"]:
            print(
                f"  In {each['beyond_limits']:.0%} of episodes the monitor would stop it, for a "
                "joint's range or speed. Train with more of the rewards "
                "limits and overspeed"
            )
        if each["return"] < each.get("ppo_return", each["return"]):
            print(f"  PPO's policy, from which its method went on, had {each['ppo_return']:.4g}")
    model = f" model:={summaries[0]['model']}" if "model" in summaries[0] else ""
    print(f"Try it with: nextstate up sim robot:={summaries[0]['robot']}{model}")
