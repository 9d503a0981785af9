"""Checks written against the writes and receipts that preceded failures."""

import json
from collections.abc import Iterator

from nightschool.components.checkers import Check
from nightschool.components.patches import CheckersPatch
from nightschool.contract import Tool
from nightschool.harness.goals import verb
from nightschool.meta.clusters import Cluster
from nightschool.meta.detectors.contrasts import CONFIRMATION
from nightschool.meta.evidence import Evidence
from nightschool.meta.operators.naming import entry_name
from nightschool.meta.reading import hollow, moves, named_tools, shared_arguments
from nightschool.meta.signs import Kind

MAX_CHECKS = 6


def repairs(cluster: Cluster, evidence: Evidence) -> Iterator[tuple[CheckersPatch, str]]:
    if cluster.kind in (Kind.BROKEN_CHECK, Kind.RECEIPT_REFUSED, Kind.WRITE_BLOCKED):
        yield (
            CheckersPatch(remove=(cluster.subject,)),
            "Remove the check: it stands in the way of correct calls.",
        )
    elif checks := tuple(_checks(cluster, evidence))[:MAX_CHECKS]:
        yield CheckersPatch(put=checks), _WHY[cluster.kind]


_WHY = {
    Kind.WRONG_TOOL: "Hold a write whose goal asks for another tool, unless that goal has met an error.",
    Kind.WRONG_RECEIPT: "Close a goal only by the tool that it asks for.",
    Kind.HOLLOW_RECEIPT: "Keep a goal open when the result says that it was not done.",
    Kind.REPEATED_WRITE: "Hold a write that has already succeeded.",
    Kind.UNWANTED_WRITE: "Hold a write that no open goal asks for.",
    Kind.SKIPPED_READ: "Hold a write until the read that passing runs make first.",
    Kind.UNCONFIRMED: "Hold a write until the user has confirmed it.",
}


def _checks(cluster: Cluster, evidence: Evidence) -> Iterator[Check]:
    tools = tuple(sorted(cluster.tools))
    writers = [tool for tool in evidence.tools.values() if tool.writes and verb(tool.name)]
    match cluster.kind:
        case Kind.WRONG_TOOL:
            yield from (_use_the_named_tool(evidence.tools[name], writers) for name in _asked(cluster, writers))
        case Kind.WRONG_RECEIPT:
            for name in tools:
                require = _says("goal", name)
                yield Check(
                    name=entry_name(f"{name} closes only its own"),
                    kind="completion",
                    tools=(name,),
                    require=require,
                )
        case Kind.HOLLOW_RECEIPT:
            word = hollow(cluster.subject) or hollow(cluster.members[0][1].quote.partition(" -> ")[2])
            require = f"!result.matches({json.dumps(rf'(?i){_EDGE}{word}{_EDGE}')})"
            names = tuple(tool.name for tool in writers)
            yield Check(name=entry_name(f"{word} is no receipt"), kind="completion", tools=names, require=require)
        case Kind.REPEATED_WRITE:
            require, message = '!repeated && status != "done"', "That is already done. Do not do it again."
            yield Check(name="no-repeats", kind="pre_write", tools=tools, require=require, message=message)
        case Kind.UNWANTED_WRITE:
            require, message = (
                '!(status in ["", "withdrawn", "declined"])',
                "The user has no open request for that.",
            )
            yield Check(name="only-what-is-asked", kind="pre_write", tools=tools, require=require, message=message)
        case Kind.UNCONFIRMED:
            require = f"turns > 1 && user.matches({json.dumps(CONFIRMATION)})"
            message = "First ask the user to confirm this."
            yield Check(name="confirm-first", kind="pre_write", tools=tools, require=require, message=message)
        case Kind.SKIPPED_READ:
            yield from (_read_first(cluster.subject, name, evidence) for name in tools)


_EDGE = r"\b"


def _says(variable: str, tool: str) -> str:
    return f"{variable}.matches({json.dumps(f'(?i){_EDGE}{min(verb(tool), default=tool)}', ensure_ascii=False)})"


def _asked(cluster: Cluster, writers: list[Tool]) -> list[str]:
    """The tools that goals asked for when another ran."""
    goals = (m.goal for trace, sign in cluster.members for m in moves(trace) if m.step == sign.step and m.goal)
    return sorted({name for goal in goals for name in named_tools(goal.text, writers)})


def _use_the_named_tool(wanted: Tool, writers: list[Tool]) -> Check:
    """It spares a goal that names both tools, and a detour after an error."""
    others = [tool for tool in writers if verb(tool.name) != verb(wanted.name)]
    shared = [
        key
        for key in wanted.parameters.get("properties", {})
        if all(key in t.parameters.get("properties", {}) for t in others)
    ]
    arguments = [f"{{{key}}}" if key in shared else key for key in wanted.parameters.get("properties", {})]
    return Check(
        name=entry_name(f"use {wanted.name} when asked"),
        kind="pre_write",
        tools=tuple(tool.name for tool in others),
        require=f'!{_says("goal", wanted.name)} || goal.contains(tool) || goal_error != ""',
        message=f"Wrong tool. Call {wanted.name}({', '.join(arguments)}).",
    )


def _read_first(read: str, write: str, evidence: Evidence) -> Check:
    pairs = (
        pair
        for trace in evidence.passing
        for first in moves(trace)
        if first.call.name == read
        for then in moves(trace)
        if then.call.name == write
        for pair in shared_arguments(first.call, then.call).items()
    )
    own, theirs = next(pairs)
    same = f"c.args[{json.dumps(own)}] == args[{json.dumps(theirs)}]"
    return Check(
        name=entry_name(f"{read} before {write}"),
        kind="pre_write",
        tools=(write,),
        require=f"calls.exists(c, c.tool == {json.dumps(read)} && {same})",
        message=f"First call {read}({{{theirs}}}).",
    )
