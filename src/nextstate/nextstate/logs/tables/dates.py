"""Dates and times of day as seconds since the first one, exact to the nanosecond."""

import re
from contextlib import suppress
from datetime import date

_DAY = 86_400 * 10**9  # ns
_MOMENT = re.compile(
    r"(?:(?P<date>\d{1,4}[-./]\d{1,2}[-./]\d{1,4})(?:T|,? +|[_/])|(?P<days>\d{1,5}) days? )?"
    r"(?:(?P<hour>\d{1,2}):)?(?P<minute>\d{1,2}):(?P<second>\d{1,2})(?:[.,](?P<fraction>\d+))?"
    r" ?(?P<half>[AP]M)? ?(?:Z|UTC|GMT)?(?:(?P<zone>[-+]\d\d):?(?P<zone_minutes>\d\d)?)?",
    re.IGNORECASE | re.ASCII,
)


class DateReader:
    """Reads a column's cells in order. ``datetime`` would cut nanoseconds and refuse locales."""

    def __init__(self) -> None:
        self._first: int | None = None
        self._last = 0
        self._date = ""
        self._days: list[int] = []  # what the last date can mean: 03/04 is in March or April
        self._elapsed_days = 0
        self._rollovers = 0  # ns added for midnights or full hours that the cells leave out

    def seconds(self, cell: str) -> float | None:
        """Seconds since the first cell, or None if this one is no date or time."""
        found = _MOMENT.fullmatch(cell.strip())
        if found is None:
            return None
        day, days, hour, minute, second, fraction, half, zone, zone_minutes = found.groups()
        if int(minute) > 59 or int(second) > 60 or (day and not self._turn_to(day)):
            return None
        hours = int(hour or 0) % 12 + 12 * (half.upper() == "PM") if half else int(hour or 0)
        minutes = 60 * (hours + 24 * (int(days or 0) + self._elapsed_days)) + int(minute)
        if zone:
            minutes -= 60 * int(zone) + int(zone[0] + (zone_minutes or "0"))
        moment = (60 * minutes + int(second)) * 10**9 + int((fraction or "").ljust(9, "0")[:9])
        if self._first is None:
            self._first = self._last = moment
        cycle = _DAY if hour else _DAY // 24
        if not day and not days and self._last - moment > 0.9 * cycle:
            self._rollovers += cycle
        self._last = moment
        return (moment + self._rollovers - self._first) / 10**9

    def _turn_to(self, text: str) -> bool:
        """Move to a date, in the reading that lies nearest to the one before."""
        if text != self._date:
            days = _readings(text)
            if not days:
                return False
            steps = [new - old for new in days for old in self._days]
            self._elapsed_days += min(steps, key=abs, default=0)
            self._date, self._days = text, days
        return True


def _readings(text: str) -> list[int]:
    parts = re.split(r"[-./]", text)
    a, b, c = map(int, parts)
    year = c if c > 99 else c + 2000
    days = []
    for order in [(a, b, c)] if len(parts[0]) == 4 else [(year, b, a), (year, a, b)]:
        with suppress(ValueError):
            days.append(date(*order).toordinal())
    return days
