"""Peg in hole: 0.5 mm of clearance, and the hole 2 mm from where it is believed."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from statistics import fmean, median

from scipy.stats import binomtest

from nextstate.core.ticks import Layers
from nextstate.demo.baseline import BARE
from nextstate.robot.robot import Robot, load_robot
from nextstate_benchmarks.suites import Request, Row, row
from nextstate_benchmarks.suites.contact.integrator import TUNINGS
from nextstate_benchmarks.suites.contact.peg_randomised import randomised_robot
from nextstate_benchmarks.suites.contact.peg_trials import (
    SPIRALS,
    Attempt,
    Contender,
    attempts,
    model_of,
)
from nextstate_benchmarks.suites.contact.setting import FIRST_SCORED_SEED

_GENTLE = 30.0  # N


def run(request: Request) -> Iterator[Row]:
    """Each method meets the same arms and holes."""
    robot, (arms, trials) = load_robot("peg"), (1, 4) if request.quick else (4, 25)
    request.progress("peg: tuning the baselines")
    contenders = {"direct": Contender(robot, BARE), **_baselines(robot, request)}
    results: dict[str, list[Attempt]] = {name: [] for name in (*contenders, "nextstate")}
    for arm in range(FIRST_SCORED_SEED, FIRST_SCORED_SEED + arms):
        contenders["nextstate"] = Contender(robot, Layers(), model_of(robot, arm))
        for name, contender in contenders.items():
            made = attempts(contender, arm, range(arm * trials, (arm + 1) * trials))
            request.progress(
                f"peg: arm {arm}, {name}: {sum(a.succeeded for a in made)} of {trials}"
            )
            results[name] += made
    for name, made in results.items():
        for metric, value in figures(made).items():
            yield row("peg", "worn", name, metric, value)


def figures(made: list[Attempt]) -> dict[str, float]:
    """The rate with Wilson's 95 % interval, the worst forces, and the median time of a success."""
    times = [each.seconds for each in made if each.succeeded]
    low, high = binomtest(len(times), len(made)).proportion_ci(method="wilson")
    return {
        "success_rate": len(times) / len(made),
        "success_rate_low": low,
        "success_rate_high": high,
        "peak_force": max(each.force for each in made),
        "peak_impact": max(each.impact for each in made),
        "stopped_rate": fmean(each.stopped for each in made),
        **({"seconds": median(times)} if times else {}),
    }


def _baselines(robot: Robot, request: Request) -> dict[str, Contender]:
    """The integrator is tuned under the policy, then the script under that integrator."""
    tunings, spirals = (TUNINGS[-2:], SPIRALS[:1]) if request.quick else (TUNINGS, SPIRALS)
    integrating = _best((Contender(robot, BARE, integrator=t) for t in tunings), request)
    scripted = _best((replace(integrating, spiral=each) for each in spirals), request)
    request.progress(f"peg: chose {scripted.integrator} and {scripted.spiral}")
    return {
        "randomised": Contender(randomised_robot(), BARE),
        "integrator": integrating,
        "integrator_spiral": scripted,
    }


def _best(contenders: Iterable[Contender], request: Request) -> Contender:
    """On arms that are not scored: the most gentle successes, then the most, then the soonest."""
    arms, trials = (1, 1) if request.quick else (3, 2)

    def merit(contender: Contender) -> tuple[int, int, float]:
        seeds = {arm: range(arm * trials, (arm + 1) * trials) for arm in range(arms)}
        made = [each for arm, own in seeds.items() for each in attempts(contender, arm, own)]
        won = [each for each in made if each.succeeded]
        return sum(each.force < _GENTLE for each in won), len(won), -sum(a.seconds for a in won)

    return max(contenders, key=merit)
