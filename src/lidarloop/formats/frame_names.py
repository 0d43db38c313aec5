"""The time or frame number in a file's name."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

from lidarloop.scene import NS_PER_S

USUAL_HZ = 10.0
"""Of numbered frames whose rate nothing states."""

_FIRST_S, _LAST_S = 1_000_000_000, 4_100_000_000
"""Unix times from 2001 to 2099. Their digits alone tell seconds from milliseconds and finer."""
_LAST_FRAME = 99_999_999

_DATE = re.compile(
    r"(?<!\d)(20\d\d)\D?([01]\d)\D?([0-3]\d)\D?([0-2]\d)\D?([0-5]\d)\D?([0-5]\d)"
    r"(?:[-._]?(\d{3}|\d{6}|\d{9}))?(?=\D*$)"
)
_SECONDS = re.compile(r"(?<![\d.])(?:(\d{1,10})\.(\d+)|([1-3]\d{9})[-_](\d{9}))(?=\D*$)")
_NUMBER = re.compile(r"(?<!\d)\d{1,30}(?=\D*$)")


class FrameName(NamedTuple):
    """A name has a time, or a frame number, or neither."""

    series: str
    """The rest of the name, which the frames of one log share."""
    time_ns: int | None = None
    frame: int | None = None

    def at_ns(self, rate_hz: float | None = None) -> int:
        """Its time, or that of its frame number, or else 0."""
        return self.time_ns or round((self.frame or 0) * NS_PER_S / (rate_hz or USUAL_HZ))


def parse_name(stem: str) -> FrameName:
    """By the last number in a name. It depends on that name alone, whatever lies beside it."""
    if (date := _DATE.search(stem)) and (time_ns := _date_ns(date)) is not None:
        return FrameName(_without(date), time_ns)
    if (seconds := _SECONDS.search(stem)) and int(seconds[1] or seconds[3]) < _LAST_S:
        whole, fraction = filter(None, seconds.groups())
        return FrameName(_without(seconds), int(whole) * NS_PER_S + _fraction_ns(fraction))
    if number := _NUMBER.search(stem):
        value = int(number[0])
        if value <= _LAST_FRAME:
            return FrameName(_without(number), frame=value)
        if unit_ns := unix_unit_ns(value):
            return FrameName(_without(number), value * unit_ns)
        if _LAST_S * 10**6 < value < 2**63:  # Too large for any unit but nanoseconds.
            return FrameName(_without(number), value)
    return FrameName(stem)


def unix_unit_ns(value: float) -> int | None:
    """The unit in which a number is a Unix time of this century, if there is one."""
    units_ns = (NS_PER_S, 1_000_000, 1_000, 1)
    return next((u for u in units_ns if _FIRST_S <= value * u / NS_PER_S < _LAST_S), None)


def _date_ns(date: re.Match[str]) -> int | None:
    try:
        time = datetime.strptime("".join(date.groups()[:6]), "%Y%m%d%H%M%S").replace(tzinfo=UTC)
    except ValueError:
        return None
    return int(time.timestamp()) * NS_PER_S + _fraction_ns(date[7] or "")


def _fraction_ns(digits: str) -> int:
    return int(digits[:9].ljust(9, "0"))


def _without(match: re.Match[str]) -> str:
    parts = (match.string[: match.start()], match.string[match.end() :])
    return "_".join(filter(None, (part.strip("-_. ") for part in parts)))
