"""Where memory's note goes in a request, so that the provider accepts it."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from nightschool.components.entry import tokens
from nightschool.config import Placement
from nightschool.harness.notes import ADVICE
from nightschool.llm.formats import ANTHROPIC
from nightschool.llm.formats.format import Format, StandIn, viewed
from nightschool.serving.history import gist
from nightschool.traces.chat import Message, as_message, text_of

_BINDS_THINKING = re.compile(r"(?i)claude|anthropic")
"""Claude refuses its earlier thinking once anything before that has changed."""
_STRICT_ROLES = re.compile(r"(?i)stral|mixtral")
"""Mistral's models take no user message after a tool's result."""
_ABOUT_ROLES = re.compile(r"(?i)\brole\b|\broles\b|alternat")
_ABOUT_THINKING = re.compile(r"(?is)signature.{0,40}thinking")


class Addition(NamedTuple):
    place: int
    anchor: str
    """The gist of the caller's item that it follows, which was at `place`."""
    note: str
    items: tuple[Message, ...] = ()
    sheds: bool = False
    """Whether the thinking before it is left out, because the notes that it was bound to are gone."""


class Placed(NamedTuple):
    """What a placer must remember from one request to the next."""

    additions: tuple[Addition, ...] = ()
    latest: Addition | None = None
    joins: bool = False


class Placer:
    """Builds each request from the caller's history. The caller never sees what is added."""

    def __init__(self, placement: Placement, model: str, max_tokens: int) -> None:
        self._placement, self._model, self._max_tokens = placement, model, max_tokens
        self.placed = Placed(joins=placement == "joined" or (placement != "last" and bool(_STRICT_ROLES.search(model))))
        self._changed: list[tuple[Any, Any]] = []
        """The items that the last request had and the caller's history did not, each with the one that it replaced."""
        self._may_shed = False

    def own(self, messages: Sequence[Any]) -> list[Any]:
        """A copy without the last request's changes, in case the caller has kept that request as its history."""
        if not self._changed:
            return list(messages)
        originals = {id(sent): original for sent, original in self._changed}
        return [own for own in (originals.get(id(message), message) for message in messages) if own is not None]

    def request(
        self, format: Format, own: list[Any], note: str, stand_in: StandIn | None, lasting: Sequence[str] | None = None
    ) -> list[Any]:
        """`lasting` are the skills in the note that need not be said again while they are kept.

        With None, the note answers a draft, and is said whole even if it has been said before.
        """
        keeps, end = self._keeps(format), _last_spoken(own)
        note = "" if own and format.is_paused(as_message(own[-1])) else note
        if not own or not (note or stand_in or keeps or self.placed.additions):
            self.placed, self._changed = self.placed._replace(latest=None), []
            return own
        earlier = self._earlier(own, end, keeps)
        # A note that led to an inserted exchange stays before it. After it, it would read as an order to repeat it.
        standing = [added for added in earlier if added.items and added.note == note and added.place == end]
        latest = Addition(end, gist(viewed(own[end])[:1]), "" if standing else note)
        if keeps:
            earlier, latest = self._within_cap(earlier, latest, note, lasting)
        self.placed, self._may_shed = self.placed._replace(additions=tuple(earlier), latest=latest), keeps
        shown = [added if keeps or added in standing else added._replace(note="") for added in earlier]
        sent = self._with(format, own, [*shown, latest], stand_in)
        self._changed = [(item, original) for item, original in sent if item is not original]
        return [item for item, _ in sent]

    def insert(self, items: Sequence[Message]) -> None:
        """Adds an exchange that followed the last request, and that the caller knows nothing of, to all later ones."""
        additions, latest, joins = self.placed
        assert latest
        self.placed = Placed((*additions, latest._replace(items=tuple(items))), None, joins)

    def adapts_to(self, refusal: str) -> bool:
        """Whether the last request is worth sending again, now that it will be built in another way."""
        additions, latest, joins = self.placed
        if latest is None:
            return False
        if self._may_shed and _ABOUT_THINKING.search(refusal):
            shed = latest._replace(note="", sheds=True)
            self.placed = Placed((*additions, shed), latest, joins)
            return shed not in additions
        adapts = bool(latest.note and not joins and self._placement != "last" and _ABOUT_ROLES.search(refusal))
        self.placed = Placed(additions, latest, joins or adapts)
        return adapts

    def _earlier(self, own: Sequence[Any], end: int, keeps: bool) -> list[Addition]:
        """The additions whose anchors are still there. A caller that trims its history moves those up."""
        gist_at = cache(lambda place: gist(viewed(own[place])[:1]))

        def moved(addition: Addition) -> Addition:
            places = reversed(range(min(addition.place + 1, len(own))))
            return addition._replace(place=next((at for at in places if gist_at(at) == addition.anchor), -1))

        additions, last, _ = self.placed
        found = list(map(moved, additions))
        # A note is dropped along with a draft that was held. Only one that led to a reply is part of the history.
        if keeps and last and last.note and (last := moved(last)).place < end:
            found.append(last)
        if any(addition.place < 0 for addition in found if addition.note or addition.sheds) and keeps:
            found.append(Addition(end, gist_at(end), "", sheds=True))
        found = [addition for addition in found if addition.place >= 0]
        shedding = [addition for addition in found if addition.sheds][-1:]
        return [addition for addition in found if addition.note or addition.items or addition in shedding]

    def _within_cap(
        self, earlier: list[Addition], latest: Addition, whole: str, lasting: Sequence[str] | None
    ) -> tuple[list[Addition], Addition]:
        """Kept notes share the cap. When they outgrow it they all go, so that a prompt's cache is seldom spoiled."""
        kept, note = [addition.note for addition in earlier if addition.note], latest.note
        if kept and lasting is not None:
            note = _without(note, [part for part in lasting if any(part in text for text in kept)])
            note = "" if note in (ADVICE, _without(kept[-1], lasting)) else note
        if sum(tokens(text) + 1 for text in kept) + tokens(note) <= self._max_tokens:
            return earlier, latest._replace(note=note)
        exchanges = [addition._replace(note="", sheds=False) for addition in earlier if addition.items]
        return [*exchanges, latest._replace(note="", sheds=True)], latest._replace(note=whole)

    def _with(
        self, format: Format, own: Sequence[Any], additions: Sequence[Addition], stand_in: StandIn | None
    ) -> list[tuple[Any, Any]]:
        """Each item to send, with the caller's item that it stands for."""
        after: dict[int, list[Addition]] = {}
        for addition in additions:
            after.setdefault(addition.place, []).append(addition)
        shed_to = max((addition.place for addition in additions if addition.sheds), default=-1)
        place = 0 if stand_in or shed_to >= 0 else max(0, min(after))  # All before this is sent as it is.
        sent: list[tuple[Any, Any]] = list(zip(own[:place], own, strict=False))
        while place < len(own):
            item = shown = own[place]
            shown = format.with_stand_ins(as_message(shown), stand_in) if stand_in else shown
            shown = format.without_thinking(as_message(shown)) if place <= shed_to else shown
            sent.append((item if shown is item or shown == as_message(item) else shown, item))
            here, place = after.get(place, ()), place + 1
            for addition in here:
                self._add_note(format, sent, addition.note)
                while addition.items and place < len(own) and _is_instruction(own[place]):
                    sent.append((own[place], own[place]))
                    place += 1
                thinks = not any(later.sheds for later in additions[additions.index(addition) + 1 :])
                sent += [(added if thinks else format.without_thinking(added), None) for added in addition.items]
        return sent

    def _keeps(self, format: Format) -> bool:
        needed = format is ANTHROPIC or bool(_BINDS_THINKING.search(self._model))
        return self._placement == "kept" or (self._placement == "auto" and needed)

    def _add_note(self, format: Format, sent: list[tuple[Any, Any]], note: str) -> None:
        if not note:
            return
        joins = self.placed.joins or (format is ANTHROPIC and self._placement != "last")
        if joined := joins and format.joined(as_message(sent[-1][0]), note):
            sent[-1] = joined, sent[-1][1]
        else:
            sent.append(({"role": "user", "content": note}, None))


def _without(note: str, parts: Sequence[str]) -> str:
    for part in parts:
        note = note.replace(f"\n{part}", "")
    return note


def _is_instruction(item: Any) -> bool:
    message = as_message(item)
    return message.get("role") in ("system", "developer") or message.get("type") == "compaction_trigger"


def _last_spoken(own: Sequence[Any]) -> int:
    """The place after which a note goes. Providers want a client's closing instructions to stay last."""
    return next((place for place in reversed(range(len(own))) if not _is_instruction(own[place])), len(own) - 1)


def prefaced(messages: list[Any], preface: str) -> list[Any]:
    """With a text at the end of the instructions."""
    if not preface:
        return messages
    if messages and (first := as_message(messages[0])).get("role") in ("system", "developer"):
        return [first | {"content": f"{text_of(first.get('content'))}\n\n{preface}"}, *messages[1:]]
    return [{"role": "system", "content": preface}, *messages]
