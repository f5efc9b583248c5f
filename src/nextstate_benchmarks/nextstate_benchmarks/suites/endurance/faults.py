"""Every fault that the benchmark causes. Each runs in real time, and undoes itself."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from nextstate_benchmarks.suites.endurance.bad_models import GOOD, WILD
from nextstate_benchmarks.suites.endurance.plant import Delays
from nextstate_benchmarks.suites.endurance.site import Site
from nextstate_benchmarks.suites.endurance.testbed import INNER_TOPICS, MODEL_USERS, NODES

_SPELL = 0.6  # s for which messages are disturbed
_OUTAGE = 0.3  # s, three times what the monitor puts up with
_HOUR = 3600.0  # s
_CONTROL_PATH = ("monitor", "policy", "inverse_dynamics")
_ECHO_AGES = (0, 2, 0, 20)  # messages


@dataclass(frozen=True)
class Fault:
    """After a mild fault the stack should still be in control. After others it may fall back."""

    name: str
    cause: Callable[[Site], None]
    is_mild: bool = True
    restarts: bool = False


_MILD_DELAYS: dict[str, Delays] = {
    "dropped": lambda tick, chance: () if chance < 0.2 and tick % 3 else (0,),
    "late": lambda tick, chance: (1 + (chance < 0.5),),
    "repeated": lambda tick, chance: (0, 0) if chance < 0.5 else (0, 1),
    "reordered": lambda tick, chance: (0,) if tick % 3 else (2,),
}


def _disturb(link: str, delays: Delays, seconds: float, site: Site) -> None:
    getattr(site.plant, link).delays = delays
    site.run(seconds)
    getattr(site.plant, link).delays = None
    site.run(_OUTAGE)  # for what is still under way


def _lost(tick: int, chance: float) -> tuple[int, ...]:
    return ()


def _straggling(tick: int, chance: float) -> tuple[int, ...]:
    return (0,) if tick % 7 else (8 + int(20 * chance),)


def _in_bursts(tick: int, chance: float) -> tuple[int, ...]:
    return (-tick % 20,)


def _switch_on(habit: str, site: Site) -> None:
    setattr(site.plant, habit, True)
    site.run(_SPELL)
    setattr(site.plant, habit, False)


def _jump(seconds: float, site: Site) -> None:
    site.plant.clock_offset += seconds
    site.run(_OUTAGE)


def _echo(topic: str, site: Site) -> None:
    with site.graph.echo(topic, _ECHO_AGES):
        site.run(_SPELL)


def _freeze(node: str, seconds: float, site: Site) -> None:
    with site.graph.frozen(node):
        site.run(seconds)


def _kill(node: str, site: Site) -> None:
    site.graph.kill(node)
    site.restart(node)
    if node == "recorder":
        _expect_recording(site)


def _start_with_corrupt_model(site: Site) -> None:
    path = site.models / GOOD / "model.json"
    intact = path.read_bytes()
    site.graph.kill("sysid")
    path.write_bytes(intact[: len(intact) // 2])
    site.expect(not site.graph.start("sysid"), "corrupt_models_accepted", "sysid started with one")
    path.write_bytes(intact)
    _kill("sysid", site)


def _offer_corrupt_models(site: Site) -> None:
    for folder in sorted((site.models / "damaged").iterdir()):
        for node in MODEL_USERS:
            taken = site.graph.load_model(node, folder).ok
            site.expect(not taken, "corrupt_models_accepted", f"{node} took '{folder.name}'")
    _load(site, site.models / GOOD)


def _swap_for_a_while(name: str | None, site: Site) -> None:
    _load(site, None if name is None else site.models / name)
    site.run(_SPELL)
    _load(site, site.models / GOOD)


def _load(site: Site, folder: Path | None) -> None:
    for node in MODEL_USERS:
        verdict = site.graph.load_model(node, folder)
        site.expect(verdict.ok, "good_models_refused", f"{node}: {verdict.message}")


def _fill_disk(with_alarm: bool, site: Site) -> None:
    graph, logged = site.graph, len(site.graph.logged_errors)

    def is_reported() -> bool:
        in_log = any(node == "recorder" for node, _ in graph.logged_errors[logged:])
        return in_log and "recorder" in graph.diagnosed_errors

    newest = max(_recorded_files(site), key=lambda file: file.stat().st_mtime)
    with _files_limited_to(newest.stat().st_size + 1000, site):  # which cuts a write in two
        site.wait_until(lambda: len(graph.logged_errors) > logged)
        with _files_limited_to(0, site):
            if with_alarm:
                _freeze("policy", _OUTAGE, site)
                site.recover()
            site.expect(site.wait_until(is_reported), "recorder_failures_unreported", "a full disk")
    _expect_recording(site)


@contextmanager
def _files_limited_to(size: int, site: Site) -> Iterator[None]:
    """The kernel fails every node's writes beyond a size, as a full disk would."""
    processes = map(psutil.Process, site.graph.pids.values())
    before = {process: process.rlimit(psutil.RLIMIT_FSIZE) for process in processes}
    for process, (_, hard) in before.items():
        process.rlimit(psutil.RLIMIT_FSIZE, (size, hard))
    yield
    for process, limits in before.items():
        with suppress(psutil.NoSuchProcess):
            process.rlimit(psutil.RLIMIT_FSIZE, limits)


def _recorded_files(site: Site) -> list[Path]:
    return list(site.record.parent.glob(f"{site.record.name}*/*.mcap"))


def _expect_recording(site: Site) -> None:
    def size() -> int:
        with suppress(FileNotFoundError):  # the recorder removes a bag that it could not start
            return sum(file.stat().st_size for file in _recorded_files(site))
        return 0

    more_than_a_header = size() + 10_000
    resumed = site.wait_until(
        lambda: size() > more_than_a_header and "recorder" not in site.graph.diagnosed_errors
    )
    site.expect(resumed, "recordings_not_resumed", "no bag grows, or the error stays")


def _faults() -> Iterator[Fault]:
    for link in ("states", "commands"):
        for name, delays in _MILD_DELAYS.items():
            yield Fault(f"{link}_{name}", partial(_disturb, link, delays, _SPELL))
        yield Fault(f"{link}_lost", partial(_disturb, link, _lost, _OUTAGE), is_mild=False)
    yield Fault("states_straggling", partial(_disturb, "states", _straggling, _SPELL))
    yield Fault("states_in_bursts", partial(_disturb, "states", _in_bursts, _SPELL), is_mild=False)
    yield Fault("states_not_finite", partial(_switch_on, "garbles"))
    for topic in INNER_TOPICS:
        yield Fault(f"{topic}_echoed", partial(_echo, topic))
    yield Fault("clock_stands", partial(_switch_on, "clock_stands"))
    yield Fault("clock_slips_back", partial(_jump, -0.03))
    yield Fault("clock_jumps_ahead", partial(_jump, _HOUR))
    yield Fault("clock_jumps_back", partial(_jump, -24 * _HOUR))
    yield Fault("corrupt_models", _offer_corrupt_models)
    yield Fault("model_taken_out", partial(_swap_for_a_while, None))
    yield Fault("wild_model", partial(_swap_for_a_while, WILD), is_mild=False)
    yield Fault("disk_full", partial(_fill_disk, False))
    yield Fault("disk_full_at_alarm", partial(_fill_disk, True), is_mild=False)
    for node in NODES:
        is_mild = node not in _CONTROL_PATH
        yield Fault(f"{node}_frozen", partial(_freeze, node, _OUTAGE), is_mild)
        yield Fault(f"{node}_killed", partial(_kill, node), is_mild, restarts=True)
    yield Fault("corrupt_model_at_start", _start_with_corrupt_model, restarts=True)


FAULTS = tuple(_faults())
