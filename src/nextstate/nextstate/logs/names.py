"""Matching the names in a log with those that are wanted, and quoting them in messages."""

from collections.abc import Sequence

from nextstate.core.errors import InputError

_SHOWN = 24


def listed(names: Sequence[str]) -> str:
    """Names for a message, quoted so that control characters stay text."""
    shown = ", ".join(repr(name[:80]) for name in names[:_SHOWN])
    return shown + (f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else "")


def match_joints(wanted: Sequence[str], present: Sequence[str], source: str) -> list[str]:
    """The log's name for each wanted joint. Letter case counts only where it tells two apart."""
    found, missing = [], []
    for name in wanted:
        alike = [name] if name in present else [p for p in present if p.lower() == name.lower()]
        if len(alike) == 1 and (alike[0] == name or alike[0] not in wanted):
            found.append(alike[0])
        else:
            missing.append(name)
    if missing:
        raise InputError(
            f"{source} lacks the joints {listed(missing)}. It has {listed(present)}. "
            "A mapping file can give other names."
        )
    return found
