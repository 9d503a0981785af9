"""How much may run at once. It halves when the provider pushes back, and climbs again as calls succeed."""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

MAX_GAP_SECONDS = 0.012
"""About the CPU time of one call."""


class Limit:
    """One number bounds both the episodes that are begun and the calls of those under way, so a cut acts at once."""

    def __init__(self, ceiling: int, width: float | None = None) -> None:
        self.ceiling, self.cuts = ceiling, 0
        self._shortfall, self._calls = max(0.0, ceiling - (width or ceiling)), 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._quickest, self._last_start = math.inf, -math.inf

    @property
    def width(self) -> float:
        return max(1.0, self.ceiling - self._shortfall)

    def has_room(self, running: int) -> bool:
        return running + 1 <= self.width

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[int]:
        """One call's place, first come first served. Gives the number of cuts so far, for `back_off`."""
        admitted = asyncio.get_running_loop().create_future()
        self._waiting.append(admitted)
        self._admit()
        try:
            await admitted
            await self._spaced()
            yield self.cuts
        finally:
            if admitted.done() and not admitted.cancelled():
                self._calls -= 1
                self._admit()

    def back_off(self, cuts: int) -> None:
        """Halves the limit, unless it was cut after this call began. So calls that fail together cut it once."""
        if cuts == self.cuts:
            self.cuts += 1
            self._shortfall = self.ceiling - max(1.0, self.width / 2)

    def recover(self, seconds: float) -> None:
        """A call was answered in this time. One more at once for each full round of them."""
        self._quickest = min(self._quickest, seconds)
        self._shortfall = max(0.0, self.ceiling - self.width - 1 / self.width)

    async def _spaced(self) -> None:
        """Calls that leave together return together, and then each waits for the CPU time of all the others."""
        gap, now = min(MAX_GAP_SECONDS, 0.9 * self._quickest / self.ceiling), time.monotonic()
        self._last_start = max(now, self._last_start + gap)
        if self._last_start > now:
            await asyncio.sleep(self._last_start - now)

    def _admit(self) -> None:
        while self._waiting and self.has_room(self._calls):
            if not (admitted := self._waiting.popleft()).cancelled():
                self._calls += 1
                admitted.set_result(None)


class NoLimit(Limit):
    """For production, where the clients decide."""

    def __init__(self) -> None:
        super().__init__(2**31)

    def back_off(self, cuts: int) -> None:
        pass
