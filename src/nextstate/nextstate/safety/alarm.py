"""What the monitor tells people."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Verdict:
    """The answer to a request to arm, stop or reset."""

    ok: bool
    message: str


@dataclass(frozen=True)
class Alarm:
    """Something worth a look. Times are measurement stamps, in s."""

    kind: Literal["change", "fallback", "saturation", "unfamiliar"]
    stamp: float
    message: str
    joint: str | None = None
    change_stamp: float | None = None  # when a change is estimated to have begun
