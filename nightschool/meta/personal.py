"""Keeps a customer's personal data out of memory, which every later customer's agent reads."""

import regex

from nightschool.components.words import has_phrase, identifiers, mentions, stems
from nightschool.meta.kin import is_rare
from nightschool.traces.redact import PLACEHOLDER
from nightschool.traces.trace import Trace

_WORD = r"\b(?:Ma?c|O['\u2019])?\p{Lu}\p{Ll}+\b"
_NAME = regex.compile(rf"{_WORD}(?:[ -]{_WORD})*")
_SENTENCE_STARTS = regex.compile(r"(?:^|[.!?:;\"'\[(\n] *)\Z")
_FIELD = regex.compile(r'(?i)(?:name|address|street|phone)\w{0,20}\\?": ?\\?"([^"\\]{2,100})')


def impersonal(message: str) -> str:
    """An error's message with `#` for each proper name and masked value."""

    def replaced(name: regex.Match[str]) -> str:
        is_plain_word = name[0].isalpha() and _SENTENCE_STARTS.search(message[: name.start()])
        return name[0] if is_plain_word else "#"

    message = PLACEHOLDER.sub("#", message)
    without = _NAME.sub(replaced, message)
    return without if stems(without) - {"error"} else message  # "Payment Declined" names nobody.


def personal_data(text: str, tasks: list[list[Trace]]) -> list[str]:
    """The masked values in the text, and the names and addresses that are in the episodes of only a few tasks.

    A name that most tasks share is the business's own, such as that of a product or of the manager to ask.
    """
    found = [masked[0] for masked in PLACEHOLDER.finditer(text)]
    episodes = ["\n".join(part for trace in traces for part in _heard(trace)) for traces in tasks]
    setup = "\n".join({f"{trace.instructions} {trace.tools}" for traces in tasks for trace in traces})
    heard, spaced = "\n".join(episodes), text.replace("-", " ").lower()  # An entry's name has hyphens for spaces.
    names = {name for name in set(_NAME.findall(heard)) if " " in name}
    names |= {value for value in _FIELD.findall(heard) if " " in value or not value.isascii()}
    names |= {address for address in identifiers(text) if "@" in address}
    for name in sorted(name for name in names if has_phrase(spaced, name.replace("-", " ").lower())):
        is_words = name != name.lower() and all(has_phrase(heard, word) for word in name.lower().split())
        having = [task for task, own in zip(tasks, episodes, strict=True) if mentions(own, name)]
        if having and is_rare(having, tasks) and not is_words and not mentions(setup, name):
            found.append(name)
    return found


def _heard(trace: Trace) -> list[str]:
    """What users and tools said."""
    return [text for step in trace.steps for text in (*step.user, *(seen.content for seen in step.observations))]
