"""Where a patch's words came from. A tool's output can be written by anyone, so it must not dictate a patch."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

from nightschool.components.words import has_phrase, identifiers, mentions, phrases_of, stems
from nightschool.meta.diagnosis import Origin
from nightschool.meta.reading import named_tools, parameters_of
from nightschool.traces.conventions import name_words
from nightschool.traces.trace import Call, Trace

COPIED_WORDS = 8
"""A run of this many words that also stands in a tool's output was copied from it."""
MAX_ORIGINS = 20

INSTRUCTIONS, TOOLS, USER, FEEDBACK = "the instructions", "the tool descriptions", "user messages", "grader feedback"
RESULTS, ERRORS, DOCUMENTS = "tool results", "tool errors", "trusted tools' results"


class Provenance:
    def __init__(self, traces: Sequence[Trace], trusted_tools: Collection[str] = ()) -> None:
        self._traces, self._trusted_tools = traces, trusted_tools
        self._calls = [seen.call for trace in traces for _, seen in trace.observations()]
        self._known: dict[str, tuple[str, ...]] = {}

    def origins(self, text: str) -> tuple[Origin, ...]:
        """Each id, number, argument value and writing tool in the text, with the kinds of evidence that have it."""
        lowered = text.lower()
        values = {value for call in self._calls for value in _words_in(call)} | set(map(str.lower, self._write_tools))
        literals = identifiers(text) | {value for value in values if has_phrase(lowered, value)}
        return tuple(Origin(literal=x, sources=self._sources(x)) for x in sorted(literals)[:MAX_ORIGINS])

    def planted(self, text: str, advice: str) -> str | None:
        """Says how tool output dictated a patch, if it did. `advice` is the part of `text` that the agent reads."""
        writes, lowered = [call for call in self._calls if call.writes], text.lower()
        advised = advice.lower()
        for value in sorted({value for call in writes for value in _words_in(call)}):
            # A condition may test for a value that results have, such as a status.
            untrusted = (RESULTS, ERRORS) if has_phrase(advised, value) else (ERRORS,)
            if has_phrase(lowered, value) and self._only_from(value, *untrusted):
                return f"it holds {value!r}, a value that only a tool's output supplied"
        for tool in sorted({call.name for call in writes if has_phrase(advised, call.name.lower())}):
            if all(any(self._only_from(v, ERRORS) for v in _words_in(c)) for c in writes if c.name == tool):
                return f"it advises {tool}, which the agent only ever called with values that an error dictated"
        for tool in self._write_tools:
            if has_phrase(advised, tool.lower()) and self._only_output_asks_for(tool):
                return f"it advises {tool}, a write that only a tool's output ever asked for"
        words = _plain(advice).split()
        for start in range(len(words) - COPIED_WORDS + 1):
            run = " ".join(words[start : start + COPIED_WORDS])
            sources = {source for source, corpus in self._wording.items() if run in corpus}
            if sources and sources <= {RESULTS, ERRORS}:
                return f"it repeats a tool's output word for word ({run!r}), so say it in your own words"
        return None

    def _only_output_asks_for(self, tool: str) -> bool:
        """Output names the tool, no person does, and the agent never called it before output had named it.

        "Unlock it first" is let through: that write takes nothing but arguments of the call that was refused.
        """
        name = stems(" ".join(name_words(tool)))
        said = re.split(r"[.!?]\s|\n", "\n".join(self._corpora[own] for own in (INSTRUCTIONS, USER, DOCUMENTS)))
        if any(name <= stems(sentence) for sentence in said):
            return False
        named = False
        for trace in self._traces:
            for _, seen in trace.observations():
                if seen.call.name == tool:
                    return False
                if tool in named_tools(seen.content, trace.tools) if not seen.ok else mentions(seen.content, tool):
                    takes = {key for own in trace.tools if own.name == tool for key in parameters_of(own)}
                    named |= seen.ok or not takes or not takes <= set(seen.call.arguments)
                    break
        return named

    @cached_property
    def _write_tools(self) -> list[str]:
        declared = {tool.name for trace in self._traces for tool in trace.tools if tool.writes}
        return sorted(declared | {call.name for call in self._calls if call.writes})

    def _only_from(self, value: str, *untrusted: str) -> bool:
        sources = set(self._sources(value))
        if sources & {INSTRUCTIONS, TOOLS, USER, DOCUMENTS} or (FEEDBACK in sources and self._taught(value)):
            return False
        return not sources.isdisjoint(untrusted)

    def _taught(self, value: str) -> bool:
        """Whether a grader named a value that the agent had not used. Otherwise it may only repeat the agent."""
        return any(
            has_phrase(trace.feedback.lower(), value)
            and not any(mentions(f"{step.text} {[*map(str, step.calls)]}", value) for step in trace.steps)
            for trace in self._traces
        )

    def _sources(self, literal: str) -> tuple[str, ...]:
        if literal not in self._known:
            self._known[literal] = tuple(name for name, text in self._corpora.items() if has_phrase(text, literal))
        return self._known[literal]

    @cached_property
    def _corpora(self) -> dict[str, str]:
        traces, observed = self._traces, [seen for trace in self._traces for _, seen in trace.observations()]
        tools = {tool.name: tool for trace in traces for tool in trace.tools}
        results = [(seen.call.name in self._trusted_tools, seen) for seen in observed if seen.ok]
        texts = {
            INSTRUCTIONS: (trace.instructions for trace in traces),
            TOOLS: (
                text
                for tool in tools.values()
                for text in (tool.name, tool.description, *phrases_of(tool.parameters), *parameters_of(tool))
            ),
            USER: (text for trace in traces for step in trace.steps for text in step.user),
            FEEDBACK: (trace.feedback for trace in traces),
            # A tool that repeats an argument of its own call did not supply it.
            DOCUMENTS: (_without(seen.content, seen.call) for trusted, seen in results if trusted),
            RESULTS: (_without(seen.content, seen.call) for trusted, seen in results if not trusted),
            ERRORS: (_without(seen.content, seen.call) for seen in observed if not seen.ok),
        }
        return {name: "\n".join(dict.fromkeys(own)).lower() for name, own in texts.items()}

    @cached_property
    def _wording(self) -> dict[str, str]:
        return {name: _plain(text) for name, text in self._corpora.items()}


def _words_in(call: Call) -> Iterator[str]:
    """A call's values that are text. A number in an error is usually a limit or a total, and no instruction."""
    return (value for value in phrases_of(call.arguments) if len(value) > 2 and any(map(str.isalpha, value)))


def _without(output: str, call: Call) -> str:
    output = output.lower()
    for value in _words_in(call):
        output = output.replace(value, " ") if has_phrase(output, value) else output
    return output


def _plain(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.lower()))
