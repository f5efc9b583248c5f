"""Running a client's episodes on the planner."""

from dataclasses import replace

from nextstate.core.ticks import EpisodePlan, Layers, Outcome
from nextstate.policy.planner import Planner
from nextstate_ros.claim import Claim


class Episodes:
    """Once a client has asked for anything, the robot holds still between its episodes."""

    def __init__(self, planner: Planner, resettable: bool, allowed: Layers) -> None:
        """``allowed`` is what the graph was started with. No client gets more."""
        self._allowed = allowed
        self._planner = planner
        self._resettable = resettable
        self._claim = Claim()
        self._id = 0
        self._cancelled = 0  # the last episode that its client gave up
        self._pending: EpisodePlan | None = None

    @property
    def label(self) -> tuple[int, str]:
        """The present tick's episode, and its outcome once it has one."""
        outcome = Outcome.INTERRUPTED if self._id == self._cancelled else self._planner.outcome
        return self._id, outcome.value if self._id and outcome else ""

    def request(self, episode: int, plan: EpisodePlan) -> None:
        """Begin an episode, in a simulation at the next reset. Episode 0 is holding still."""
        self._planner.prepare(plan)
        is_new = self._claim.take(episode, self._is_busy)
        if episode == 0:
            self._pending, self._id = None, 0
            self._planner.hold()
        elif is_new:
            self._pending = replace(plan, layers=self._restricted(plan.layers))
            if not self._resettable:
                self.on_reset()

    def cancel(self, episode: int) -> None:
        """Come to rest. Only an episode's own client knows its id."""
        if episode == self._claim.id and self._is_busy:
            self._pending, self._cancelled = None, episode
            self._planner.hold()

    def on_reset(self) -> None:
        """Begin the episode that is waiting, if one is."""
        if self._pending is not None:
            self._planner.begin(self._pending)
            self._pending, self._id = None, self._claim.id

    def on_end(self, episode: int, outcome: str) -> None:
        """The monitor can end an episode before it has begun. It must not run on next arming."""
        if episode == self._id and self._planner.outcome is None:
            self._planner.outcome = Outcome(outcome)

    def abandon_if_orphaned(self) -> bool:
        """Come to rest if the client has died, and say whether it had."""
        if not (self._is_busy and self._claim.expired):
            return False
        self._pending, self._id = None, 0
        self._planner.hold()
        return True

    @property
    def _is_busy(self) -> bool:
        runs = self._id not in (0, self._cancelled) and self._planner.outcome is None
        return self._pending is not None or runs

    def _restricted(self, layers: Layers) -> Layers:
        if not self._allowed.any:
            return self._allowed
        return replace(layers, shadow=True) if self._allowed.shadow else layers
