"""Names the commands in a shell script or in Python code, for an agent that does everything through one tool.

The text is parsed and never run. In doubt a command is a write, since an unchecked write is the worse error.
"""

import ast
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

MAX_SCRIPT_LENGTH = 20_000

_READERS = frozenset(
    "[ basename cat cd cmp column comm cut df diff dirname du echo egrep false file find grep head id jq ls md5sum nl "
    "od printenv printf ps pwd readlink realpath rg sed sha256sum sleep sort stat tail test tr tree true type uname "
    "wc which whoami".split()
)
_WRITING_FLAGS = {
    "find": ("-delete", "-exec", "-ok", "-fprint", "-fls"),
    "sed": ("i", "--in-place"),
    "sort": ("o", "--output"),
    "tree": ("o",),
}
"""A single letter counts anywhere in a group of short flags."""
_SUBCOMMANDS = frozenset(
    "apt apt-get cargo docker gh git go helm kubectl npm pip pnpm systemctl terraform uv yarn".split()
)
_READING_SUBCOMMANDS = frozenset(
    "blame describe diff freeze get grep images inspect list log logs ls ls-files ps rev-parse "
    "search show status".split()
)
_OPTIONS_WITH_VALUES = ("-C", "-c", "-n", "--namespace", "--context", "--prefix")
_WRAPPERS = ("sudo", "time", "nohup", "env")
_LAUNCHERS = (*_WRAPPERS, "xargs", "timeout", "nice", "exec", "command", "watch")
"""These start the command that follows their own options."""
_SHELLS = ("sh", "bash", "zsh", "dash")
_MAX_NESTING = 4
_PROCESS_STARTERS = ("check_call", "check_output")
_PURE_FUNCTIONS = frozenset(
    "abs all any bool dict enumerate float int isinstance len list max min print range repr round set sorted str sum "
    "tuple type zip".split()
)


class ShellCommand(NamedTuple):
    name: str
    writes: bool


_UNKNOWN = ShellCommand("", True)


def in_shell(script: str, nesting: int = _MAX_NESTING) -> list[ShellCommand]:
    """For `cd app && git push`, these are `cd`, a read, and `git push`, a write."""
    from tree_sitter import Parser

    root = Parser(_bash()).parse(script[:MAX_SCRIPT_LENGTH].encode(errors="replace")).root_node
    commands = [_UNKNOWN] if root.has_error or len(script) > MAX_SCRIPT_LENGTH else []
    for node in _descendants(root):
        if node.type == "command":
            words = [_text(word) for field in ("name", "argument") for word in node.children_by_field_name(field)]
            commands += _with_started(words, nesting)
        elif node.type == "file_redirect" and _fills_a_file(node):
            commands.append(_UNKNOWN)
    return commands


def in_python(code: str, reads: Callable[[str], bool], ends: Callable[[str], bool]) -> list[ShellCommand]:
    """The functions that the code calls, without those that only compute. `reads` judges one by its name."""
    try:
        tree = ast.parse(code) if len(code) <= MAX_SCRIPT_LENGTH else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        tree = None
    if tree is None:
        return [_UNKNOWN]
    commands = []
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        name = getattr(call.func, "id", None) or getattr(call.func, "attr", "")
        opens_to_read = name == "open" and isinstance(call.func, ast.Name) and len(call.args + call.keywords) == 1
        owner = getattr(getattr(call.func, "value", None), "id", "") if isinstance(call.func, ast.Attribute) else None
        if owner == "subprocess" or name in _PROCESS_STARTERS:
            commands.append(ShellCommand(name, True))
        elif ends(name):  # Only a plain function ends the episode. `pool.submit()` is something else.
            commands.append(ShellCommand(name, False) if owner is None else ShellCommand(f"{owner}.{name}", True))
        elif not (opens_to_read or (isinstance(call.func, ast.Name) and name in _PURE_FUNCTIONS)):
            commands.append(ShellCommand(name, not reads(name)))
    return commands


@cache
def _bash() -> Any:
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def _descendants(root: Any) -> Iterator[Any]:
    stack = [root]
    while stack:
        yield (node := stack.pop())
        stack += reversed(node.named_children)


def _text(node: Any) -> str:
    text = str(node.text.decode(errors="replace"))
    return text[1:-1] if node.type in ("string", "raw_string") else text.strip("'\"")


def _fills_a_file(redirect: Any) -> bool:
    target = redirect.child_by_field_name("destination")
    harmless = target is None or _text(target) == "/dev/null" or (target.type == "number" and b">&" in redirect.text)
    return any(">" in child.type for child in redirect.children) and not harmless


def _with_started(words: list[str], nesting: int) -> Iterator[ShellCommand]:
    """A command and those that it starts, as `bash -c`, `xargs` and `find -exec` do."""
    while words[1:] and (words[0] in _WRAPPERS or "=" in words[0]) and not words[1].startswith("-"):
        words = words[1:]
    yield (own := _program(words))
    places = list(enumerate(words[:-1], 1)) if nesting else []
    if own.name in _SHELLS:
        yield from next((in_shell(words[at], nesting - 1) for at, before in places if _is_flag(before, "c")), ())
    elif own.name == "eval" and places:
        yield from in_shell(" ".join(words[1:]), nesting - 1)
    elif own.name == "find":
        for at in [at for at, before in places if before.startswith(("-exec", "-ok"))][:_MAX_NESTING]:
            yield from _with_started(words[at:], nesting - 1)
    elif own.name in _LAUNCHERS:
        named = [(at, before) for at, before in places if words[at][:1].isalpha() or words[at].startswith(("/", "."))]
        for at, before in named[:_MAX_NESTING]:
            yield from _with_started(words[at:], nesting - 1)
            if not before.startswith("-"):  # After an option, the word may have been its value.
                break


def _program(words: list[str]) -> ShellCommand:
    program, *arguments = words or [""]
    program = program.rpartition("/")[2][:40]
    if program in _SUBCOMMANDS:
        pairs = zip(["", *arguments], arguments, strict=False)
        named = (word for before, word in pairs if not word.startswith("-") and before not in _OPTIONS_WITH_VALUES)
        subcommand = next(named, "")[:40]
        name = f"{program} {subcommand}".strip()
        return ShellCommand(name, subcommand not in _READING_SUBCOMMANDS or name == "go get")
    flagged = any(_is_flag(word, flag) for word in arguments for flag in _WRITING_FLAGS.get(program, ()))
    return ShellCommand(program, flagged or program not in _READERS)


def _is_flag(word: str, flag: str) -> bool:
    return word.startswith(flag) if flag[1:] else word.startswith("-") and not word.startswith("--") and flag in word
