"""The tasks on which methods are compared: their budgets, ranges, targets and recipes."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from nextstate.core import schema
from nextstate.rl.recipe import SHIPPED as RECIPES
from nextstate.robot.robot import Robot, load_robot
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap

ROBOTS = Path(__file__).parent / "shipped"
NOMINAL, STACKED = "nominal", "stacked"
ADAPTIVE = ("maml", "pearl", "meta_dynamics", "progressive", "offline_to_online")
# The best that adapts on Hopper. It was settled on seeds from 100 on.
FORESIGHT = {"kind": "up_osi", "history": 0.12, "headroom": 2.0, "foresight": True}


@dataclass(frozen=True)
class Entry:
    """One method's additions to a task's recipe."""

    lines: tuple[str | dict[str, Any], ...] = ()
    randomises: bool = True  # whether it has the task's ranges
    sees_target: bool = False  # and so is trained anew for each
    changes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Task:
    """Every method gets ``recipe``, with its steps."""

    name: str
    recipe: dict[str, Any]
    ranges: dict[str, tuple[float, float]]
    targets: dict[str, Gap]
    methods: dict[str, Entry]
    seeds: int
    logged: tuple[int, float]  # episodes, and seconds of each, that methods may learn from
    scored: tuple[int, float]  # the same, for a score

    def robot(self) -> Robot:
        """A floating base is measured, so that the table shows nothing of its estimator."""
        robot = load_robot(ROBOTS / "lift.yaml" if self.name == "lift" else self.name)
        if not robot.has_free_base:
            return robot
        base = robot.spec.base.model_copy(update={"state": "odom"})
        return Robot(robot.spec.model_copy(update={"base": base}), robot.description, robot.path)


def lift(quick: bool) -> Task:
    """A delay limits the gain that a policy can use, and under an unknown load a low gain sags."""
    steps = 102_400 if quick else 409_600
    ppo: dict[str, Any] = {"robots": 64, "horizon": 16, "batch": 512, "epochs": 6, "discount": 0.9}
    ppo |= {"learning_rate": 0.005, "noise": 0.22, "layers": [32, 32]}
    noise = fx.SensorNoise(position=1e-3, velocity=1e-2)

    def target(payload: float, friction: float, delay: float) -> Gap:
        body = fx.Payload(mass=payload), fx.Friction(dry=friction)
        return Gap(effects=[*body, fx.Delay(seconds=delay), noise])

    on_robot = {"kind": "on_robot", "rounds": 6 if quick else 24, "duration": 10, "noise": 0.12}
    stacked = schema.read_yaml(RECIPES / "stacked.yaml")
    grounded: dict[str, Any] = {"randomises": False, "sees_target": True}
    warm_up = {"steps": 8192, "ppo": ppo | {"learning_rate": 0.002, "noise": 0.12}}
    methods = {
        NOMINAL: Entry(randomises=False),
        "randomised": Entry(),
        "recurrent": Entry(({"kind": "recurrent", "size": 16},)),
        "adr": Entry(({"kind": "adr", "widen_above": -20, "trials": 3, "step": 0.34},)),
        "epopt": Entry(("epopt",)),
        "rarl": Entry(({"kind": "rarl", "strength": 0.1},), randomises=False),
        "simopt": Entry(("simopt",), sees_target=True),
        "bayessim": Entry(("bayessim",), sees_target=True),
        "identified": Entry(("identified",), **grounded),
        "twin": Entry(("identified", "twin"), **grounded),
        "gat": Entry(("gat",), **grounded),
        "teacher_student": Entry(("teacher_student",)),
        "up_osi": Entry(("up_osi",)),
        "rma": Entry(("rma",)),
        "foresight": Entry(({"kind": "up_osi", "foresight": True},)),
        "residual": Entry(
            ({"kind": "residual", "bound": 0.4}, on_robot | {"noise": 0.3}), False, True, warm_up
        ),
        "fine_tune": Entry(("fine_tune", on_robot), False, True, warm_up | {"steps": 0}),
        STACKED: Entry(tuple(stacked["methods"]), False, True, {"ranges": stacked["ranges"]}),
        **{name: Entry((name,)) for name in ADAPTIVE},
    }
    return Task(
        name="lift",
        recipe={"steps": steps, "checks": 1, "ppo": ppo, "start": {"position": 3}},
        ranges={
            "payload": (0.0, 3.0),
            "dry_friction": (0.0, 3.0),
            "delay": (0.0, 0.1),
        },
        targets={
            "inside": target(2.5, 1.5, 0.08),
            "outside": target(3.4, 4.0, 0.12),
            "unmodelled": target(0.5, 1.0, 0.04).plus(
                fx.Cable(radius=1.0, stiffness=12.0, slack=0.0)
            ),
        },
        methods=methods,
        seeds=3 if quick else 5,
        logged=(5, 6.0),
        scored=(1 if quick else 4, 25.0),
    )


def adaptation(quick: bool) -> Task:
    """The lift, with only the methods that ``policy adapt`` takes, and what they have to beat."""
    task, names = lift(quick), (NOMINAL, "randomised", *ADAPTIVE)
    return replace(task, methods={name: task.methods[name] for name in names})


def hopper(quick: bool) -> Task:
    """Each method goes on from the shipped policy, since learning to hop would take the budget."""
    shipped = schema.read_yaml(RECIPES / "hopper.yaml")
    ppo = shipped["ppo"] | {"noise": 0.3}

    def target(mass: float, gain: float, delay: float) -> Gap:
        return Gap(effects=[fx.Mass(scale=mass), fx.MotorGain(gain=gain), fx.Delay(seconds=delay)])

    return Task(
        name="hopper",
        recipe=shipped | {"steps": 327_680 if quick else 1_638_400, "checks": 3, "ppo": ppo},
        ranges={"mass": (0.8, 1.3), "motor_gain": (0.75, 1.1), "delay": (0.0, 0.016)},
        targets={
            "inside": target(1.2, 0.85, 0.012),
            "outside": target(1.4, 0.7, 0.02),
            "unmodelled": target(1.1, 0.9, 0.008).plus(fx.Backlash(play=0.02)),
        },
        methods={
            NOMINAL: Entry(("fine_tune",), randomises=False),
            "randomised": Entry(("fine_tune",)),
            "rarl": Entry(("fine_tune", {"kind": "rarl", "strength": 0.1}), randomises=False),
            "rma": Entry(("fine_tune", {"kind": "rma", "history": 0.25, "share": 0.15})),
            "foresight": Entry(("fine_tune", FORESIGHT)),
        },
        seeds=3 if quick else 5,
        logged=(6, 4.0),
        scored=(2 if quick else 6, 8.0),
    )
