"""The open requests of every seat, and the commands with which answerers serve them."""

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.relay.exchange import Answer, Exchange, Labels, Request
from benchmarks.relay.reading import Reader, pages
from benchmarks.relay.replies import answer_to, blocks_by_tag
from benchmarks.relay.seats import Seat, Seats
from nightschool.errors import BadInput

POLL_SECONDS = 0.05
WAIT_SECONDS = 540
"""An answerer's shell gives a command ten minutes."""
JUDGED = ("heldout", "test")
"""The meta model waits for no episode of these splits."""
GATHER_SECONDS = 8
"""How long a request waits for those of the seat's other episodes. Each turn of an answerer costs more than that."""


@dataclass
class Sitting:
    """What is known of a seat only while the relay runs."""

    reader: Reader = field(default_factory=Reader)
    shown: dict[str, Request] = field(default_factory=dict)
    """By tag, those that the answerer has read and not answered."""
    expected: dict[str, float] = field(default_factory=dict)
    """Until when each episode may still send its next request."""
    calling: set[str] = field(default_factory=set)
    """The episodes whose last reply called a tool."""
    pages: list[str] = field(default_factory=list)
    last_heard: float = field(default_factory=time.monotonic)


class Desk:
    def __init__(self, folder: Path, command: str) -> None:
        """`command` is what an answerer types to reach this desk."""
        self.exchange, self._seats, self._command = Exchange(folder), Seats(folder), command
        self._open: list[Request] = []
        self._latest: dict[tuple[str, str], tuple[Labels, float]] = {}
        """For each arm and episode, who was answered last, and until when the episode may go on."""
        self._sittings: dict[int, Sitting] = defaultdict(Sitting)
        for seat in self._seats.unfinished():  # After a restart, their clients need a moment to ask again.
            self._sittings[seat.number].expected = dict.fromkeys(seat.episodes, time.monotonic() + 60)

    async def ask(self, request: Request) -> Answer:
        self._open.append(request)
        try:
            while (answer := self.exchange.answer(request)) is None:
                self._seats.seat_for(request.labels)
                await asyncio.sleep(4 * POLL_SECONDS)
            return answer
        finally:
            self._open.remove(request)

    async def join(self, number: str = "") -> str:
        free = [seat for seat in self._seats.unfinished() if not seat.key and self._waiting(seat)]
        if not (seat := next((seat for seat in free if number in ("", str(seat.number))), None)):
            return "FINISHED: no such seat waits for an answerer. Stop, and report that."
        self._seats.take(seat)
        instructions = Path(__file__).with_name("instructions.md").read_text("utf-8")
        return await self._next(seat, [instructions.format(command=self._command, key=seat.key, number=seat.number)])

    async def reply(self, key: str, text: str) -> str:
        seat, problems = self._seats.with_key(key), []
        sitting = self._sittings[seat.number]
        known = {} if seat.finished else {request.tag: request for request in self._waiting(seat)} | sitting.shown
        for tag, blocks in blocks_by_tag(text).items():
            try:
                if tag not in known:
                    raise BadInput("no open request of yours has that tag")
                self._take(seat, known[tag], answer_to(known[tag], blocks))
            except BadInput as error:
                problems.append(f"The reply to {tag} was NOT taken: {error}.")
        return await self._next(seat, problems)

    async def wait(self, key: str) -> str:
        return await self._next(self._seats.with_key(key), [])

    async def whole(self, key: str) -> str:
        sitting = self._sittings[self._seats.with_key(key).number]
        sitting.reader, sitting.shown = Reader(), {}
        return await self.wait(key)

    def page(self, key: str, number: str) -> str:
        own = {str(at): page for at, page in enumerate(self._sittings[self._seats.with_key(key).number].pages, 1)}
        if number not in own:
            raise BadInput(f"There is no page {number!r}. The last output had {len(own)}.")
        return f"(Page {number} of {len(own)}.)\n{own[number]}"

    def release(self, name: str) -> str:
        """Finishes a seat by its number, or those seats of an arm that have nothing to answer."""
        idle = [seat for seat in self._seats.unfinished() if seat.labels.arm == name and not self._waiting(seat)]
        chosen = idle or [seat for seat in self._seats.unfinished() if str(seat.number) == name]
        for seat in chosen:
            self._seats.finish(seat)
        return f"Released {len(chosen)} seats."

    def status(self) -> str:
        rows, free = [], 0
        for seat in self._seats.unfinished():
            count, idle = len(self._waiting(seat)), time.monotonic() - self._sittings[seat.number].last_heard
            if seat.key or count:
                free += not seat.key
                state = f"{'answering' if count else 'idle'} for {idle:.0f} s" if seat.key else "NEEDS AN ANSWERER"
                whose = " ".join(filter(None, seat.labels.compartment[:3]))
                rows.append(f"seat {seat.number}: {whose}, {len(seat.episodes)} episodes, {count} open, {state}")
        brief = f"The brief for each new answerer: Run `{self._command} join` and follow it."
        return "\n".join([*rows, f"{free} seats need an answerer, and {len(rows) - free} have one.", brief])

    async def watch(self) -> str:
        """The status, as soon as a seat needs an answerer."""
        deadline = time.monotonic() + WAIT_SECONDS
        while time.monotonic() < deadline and not any(not s.key and self._waiting(s) for s in self._seats.unfinished()):
            await asyncio.sleep(1)
        await asyncio.sleep(2)  # The seats of one wave open within moments of each other.
        return self.status()

    def _waiting(self, seat: Seat) -> list[Request]:
        own = {request.name: request for request in self._open if seat.holds(request.labels)}
        return [request for request in own.values() if self.exchange.answer(request) is None]

    def _take(self, seat: Seat, request: Request, answer: Answer) -> None:
        sitting, labels = self._sittings[seat.number], request.labels
        self.exchange.record(request, seat.number, answer)
        if sitting.shown.pop(request.tag, None):
            sitting.reader.answered(request, answer)
        (sitting.calling.add if answer.tool_calls else sitting.calling.discard)(labels.episode)
        until = time.monotonic() + (labels.calls if answer.tool_calls else labels.patience)
        sitting.expected[labels.episode], self._latest[labels.arm, labels.episode] = until, (labels, until)

    def _awaits(self, seat: Seat, here: set[str]) -> bool:
        """Whether an episode of the seat that is not `here` may still send a request."""
        now, own, away = time.monotonic(), seat.labels, seat.episodes.keys() - here
        live = [request.labels for request in self._open] + [its for its, until in self._latest.values() if until > now]
        live = [labels for labels in live if labels.arm == own.arm]
        if own.follows == "episode" and any(labels.episode in away for labels in live):
            return True
        expected = self._sittings[seat.number].expected
        if own.follows == "training" and any(not seat.holds(its) and its.split not in JUDGED for its in live):
            expected |= dict.fromkeys(self._sittings[seat.number].calling, now + own.calls)
        return any(expected.get(episode, 0) > now for episode in away)

    async def _next(self, seat: Seat, blocks: list[str]) -> str:
        sitting = self._sittings[seat.number]
        sitting.last_heard = time.monotonic()
        waiting = await self._gathered(seat)
        if seat.finished:
            return f"FINISHED. Seat {seat.number} has no more requests. Stop now."
        for request in waiting:
            if request.tag not in sitting.shown:
                blocks.append(sitting.reader.shown(request, list(seat.episodes).index(request.labels.episode) + 1))
        sitting.shown, sitting.last_heard = {request.tag: request for request in waiting}, time.monotonic()
        own = f"{self._command} {seat.key}"
        ending = f"Open: {' '.join(sitting.shown)}. Answer them all with `{own} reply`."
        sitting.pages = pages("\n\n".join([*blocks, ending if waiting else f"Nothing yet. Run `{own} wait`."]))
        if more := [f"{own} page {number}" for number in range(2, len(sitting.pages) + 1)]:
            advice = "(That was page 1. Read the rest before you reply: one shell call each, all in one turn.)"
            return "\n".join(
                [sitting.pages[0], advice, *more[:10], *([f"… and so on to {more[-1]}"] * (len(more) > 10))]
            )
        return sitting.pages[0]

    async def _gathered(self, seat: Seat) -> list[Request]:
        """Waits for the seat's next requests, and finishes it once none of its episodes can go on."""
        sitting, began = self._sittings[seat.number], time.monotonic()
        first_came = None
        while not seat.finished:
            now, waiting = time.monotonic(), self._waiting(seat)
            awaited = self._awaits(seat, {request.labels.episode for request in waiting})
            first_came = (first_came or now) if waiting else None
            overdue = now - began > WAIT_SECONDS or (first_came and now - first_came > GATHER_SECONDS)
            if overdue or any(request.tag in sitting.shown for request in waiting) or (waiting and not awaited):
                return waiting
            if not (waiting or awaited):
                self._seats.finish(seat)
            await asyncio.sleep(POLL_SECONDS)
        return []
