"""One clock for a bag whose sensors may each have their own."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lidarloop.formats.ros.contents import Stream
from lidarloop.formats.ros.transforms import Samples
from lidarloop.geometry import Ints
from lidarloop.scene import NS_PER_S

_LONGEST_DELAY_NS = 2 * NS_PER_S


@dataclass(frozen=True)
class Clock:
    """The clock of the stamps of most topics."""

    delay_ns: int
    """From a stamp to its arrival. It is years where a bag was played and recorded again."""

    @classmethod
    def of(cls, sources: list[Stream | Samples]) -> Self:
        """That of the source which was stamped nearest to the recorder's clock."""
        delays = [_delay_ns(source) for source in sources if _ticks(source)]
        return cls(min(delays, key=abs, default=0))

    def keeps(self, source: Stream | Samples) -> bool:
        """Whether a source's stamps are on this clock."""
        return _ticks(source) and abs(_delay_ns(source) - self.delay_ns) <= _LONGEST_DELAY_NS

    def times_ns(self, source: Stream | Samples) -> Ints:
        """The stamps if they are on this clock, and otherwise the times of arrival."""
        if self.keeps(source):
            return np.array(source.times_ns)
        return np.array(source.received_ns) - self.delay_ns


def _ticks(source: Stream | Samples) -> bool:
    """Some drivers leave every stamp at zero."""
    return len(source.times_ns) == 1 or min(source.times_ns) < max(source.times_ns)


def _delay_ns(source: Stream | Samples) -> int:
    """The median of the first messages, so that it stays the same however long the bag grows."""
    delays = np.sort(np.subtract(source.received_ns[:21], source.times_ns[:21]))
    return int(delays[len(delays) // 2])
