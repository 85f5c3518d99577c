"""The due times of a cron line in a time zone, and the place in a schedule's input that names one."""

import difflib
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import takewhile
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from ports_common.base.text import shorten

SCHEDULED_FOR = re.compile(r"\{\{\s*scheduled[_ -]?for\s*\}\}", re.IGNORECASE)

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FIELDS = (
    ("second", "0-59"),
    ("minute", "0-59"),
    ("hour", "0-23"),
    ("day of the month", "1-31 or L"),
    ("month", "1-12 or JAN-DEC"),
    ("day of the week", "0-7 or SUN-SAT"),
)
_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Timetable:
    """Of a line that passed `check_cron` and a name from `find_zone`. Times go in and come out in UTC."""

    cron: str
    timezone: str

    def after(self, moment: datetime) -> Iterator[datetime]:
        """When the clocks change, a fixed time of day comes once, and a line with `*` in it follows elapsed time."""
        second, *rest = _six_fields(self.cron)
        # The library treats a change of the clocks in that way only for five fields, so seconds are added here.
        seconds = sorted(CronSim(f"{second} * * * * *", _ANY_TIME).seconds)
        start = (moment - timedelta(minutes=1)).astimezone(ZoneInfo(self.timezone))
        for minute in CronSim(" ".join(rest), start):
            for offset in seconds:
                # In an hour that is repeated, the library can name a time that has passed.
                if (due := minute.astimezone(UTC) + timedelta(seconds=offset)) > moment:
                    yield (moment := due)

    def latest(self, due: datetime, now: datetime) -> datetime:
        """The last due time from `due` to `now`. It looks back ever further, so a long gap costs little."""
        look_back = timedelta(minutes=1)
        while True:
            start = max(due, now - look_back)
            found = max(takewhile(lambda time: time <= now, self.after(start)), default=None)
            if found or start == due:
                return found or due
            look_back *= 4

    def next_start(self, moment: datetime, jitter_seconds: int) -> tuple[datetime, datetime]:
        """The next due time, and when to start its run. Jitter never carries that past the time that follows."""
        times = self.after(moment)
        due = next(times)
        return due, due + min(timedelta(seconds=jitter_seconds), next(times) - due) * random.random()

    def describe(self) -> str:
        return CronSim(_NICKNAMES.get(self.cron, self.cron), _ANY_TIME).explain()

    def fill(self, text: str, due: datetime) -> str:
        """In local time, since the date in UTC may be another."""
        return SCHEDULED_FOR.sub(due.astimezone(ZoneInfo(self.timezone)).isoformat().replace("+00:00", "Z"), text)


def check_cron(line: str) -> str:
    """The line with its spaces tidied. Raises ValueError, naming the field at fault."""
    line = " ".join(line.split())
    if line.startswith("@"):
        if line.lower() not in _NICKNAMES:
            raise ValueError(f"{shorten(line, 40)!r} is not one of {', '.join(_NICKNAMES)}")
        return line.lower()
    count = len(line.split())
    if count not in (5, 6):
        raise ValueError(
            f"it has {count} fields and needs 5, as in '30 9 * * MON-FRI': minute, hour, day of the month, month and"
            " day of the week. A sixth, in front, is the second"
        )
    fields = _six_fields(line)
    for place, (field, (name, values)) in enumerate(zip(fields, _FIELDS, strict=True)):
        if not _comes(["*"] * place + [field] + ["*"] * (5 - place)):
            raise ValueError(
                f"field {place + count - 5}, the {name}, is {shorten(field, 40)!r}; it takes *, {values},"
                " and lists (1,5), rising ranges (1-5) or steps (*/5) of them"
            )
    if not _comes(fields):
        raise ValueError("no date has this day of the month, month and day of the week, so it would never be due")
    return line


def find_zone(name: str) -> str:
    """The zone's name as the time zone database spells it. Raises ValueError."""
    zones, wanted = _zones(), name.strip().lower().replace(" ", "_")
    if wanted in zones:
        return zones[wanted]
    near = [zone for zone in zones if zone.endswith(f"/{wanted}")] or difflib.get_close_matches(wanted, zones, 1, 0.8)
    advice = f"did you mean {zones[near[0]]}?" if near else "use a name such as Europe/Paris or UTC"
    raise ValueError(f"there is no time zone {shorten(name, 60)!r}; {advice}")


def _six_fields(line: str) -> list[str]:
    fields = _NICKNAMES.get(line, line).split()
    return fields if len(fields) == 6 else ["0", *fields]


def _comes(fields: list[str]) -> bool:
    try:
        return next(CronSim(" ".join(fields), _ANY_TIME), None) is not None
    except (CronSimError, AssertionError, TypeError, ValueError):  # the last three from such as `5L/2`
        return False


@cache
def _zones() -> dict[str, str]:
    # `localtime` would differ from one replica to the next.
    return {zone.lower(): zone for zone in sorted(available_timezones() - {"localtime", "Factory"})}
