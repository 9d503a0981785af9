import gzip
import json

import pytest

from nightschool.errors import BadInput
from nightschool.traces.conventions import Conventions
from nightschool.traces.readers import Rejected, read
from nightschool.traces.trace import Step, Trace

MESSAGES = [{"role": "user", "content": "Café?"}, {"role": "assistant", "content": "Yes."}]
CHAT = {"task_id": "t", "messages": MESSAGES}
UUID = "0b7e3c1a-52d4-4f6e-9a10-3c5d7e9f1a2b"


def test_a_bad_record_is_set_aside_while_the_rest_load(load):
    bad = ["{oops", {"colour": "red"}, {"messages": 3}, {"messages": MESSAGES[:1]}, CHAT | {"score": 4}]
    *rejected, trace = load(*bad, CHAT)
    assert trace.task == "t"
    causes = ["Not valid JSON", "not recognised", "not a list", "no reply", "'4' is outside"]
    for line, (item, cause) in enumerate(zip(rejected, causes, strict=True), 1):
        assert (item.line, item.whole_file, cause in item.reason) == (line, False, True)
    assert rejected[0].record == "{oops"
    assert rejected[0].file.endswith("log.jsonl")


@pytest.mark.parametrize(
    ("content", "cause"),
    [("", "no episode"), ("a,b\n1,2", "Line 1: Not valid JSON"), ("{}", "not recognised")],
)
def test_a_file_with_no_usable_record_is_rejected_once(load, content, cause):
    (rejected,) = load(content)
    assert (rejected.line, rejected.whole_file, cause in rejected.reason) == (None, True, True)


def test_reading_gives_up_after_a_long_run_of_bad_records(load):
    items = load(CHAT, "0\n" * 20_000, CHAT)
    assert len(items) == 10_002
    assert "the rest was not read" in items[-1].reason


def test_a_folder_gives_its_traces_and_broken_files_only(tmp_path, write):
    write("a/b/day.jsonl", CHAT)
    write("a/torn.json", '{"messages": [')
    for name in ("README.md", ".draft.json", ".git/x.json"):
        write(name, "{oops")
    write("config.json", {"colour": "red"})
    torn, trace = read([tmp_path], Conventions())
    assert (torn.file, torn.whole_file, trace.task) == (str(tmp_path / "a/torn.json"), True, "t")


def test_an_empty_folder_and_a_missing_path_are_named(tmp_path):
    assert [item.whole_file for item in read([tmp_path], Conventions())] == [True]
    with pytest.raises(BadInput, match="nowhere does not exist"):
        read([tmp_path / "nowhere"], Conventions())


def test_an_id_depends_on_the_episode_alone(tmp_path, load):
    other = tmp_path / "other.gz"
    text = json.dumps([CHAT | {"trial": 1}, CHAT | {"score": 1}], indent=2, sort_keys=True, ensure_ascii=False)
    other.write_bytes(gzip.compress(text.encode("utf-16")))
    second_trial, same = read([other], Conventions(writes=("*",)))
    assert load(CHAT)[0].id == same.id != second_trial.id


def test_a_source_id_is_trusted_only_if_nothing_else_can_have_it(load):
    unique, local, path = load(CHAT | {"id": UUID}, CHAT | {"id": 7}, CHAT | {"id": "../x"})
    assert unique.id == UUID
    assert local.id.startswith("7~")
    assert path.id.isalnum()
    trials = load(*({"id": UUID, "trial": trial, "messages": MESSAGES} for trial in (0, 1)))
    assert len({trace.id for trace in trials}) == 2


def test_bare_messages_are_an_episode_a_list_or_a_file(load):
    assert [trace.opening for trace in load(MESSAGES, MESSAGES, [MESSAGES, MESSAGES])] == ["Café?"] * 4
    assert [trace.opening for trace in load(*MESSAGES)] == ["Café?"]


def test_a_field_named_like_an_envelope_does_not_hide_the_episode(load):
    assert [trace.task for trace in load({"data": [], **CHAT}, {"data": [CHAT, CHAT]})] == ["t"] * 3


def test_our_own_format_comes_back_as_it_was_and_a_newer_one_is_refused(load):
    trace = Trace(id="e1", steps=(Step(user=("Hi",), action="stopped"),), score=0.5)
    same, newer, invalid = load(trace.model_dump_json(), {"id": "e2", "format": 2}, {"id": "e3", "steps": [1]})
    assert same == trace
    assert "format 2" in newer.reason
    assert "steps.0" in invalid.reason


def damaged(value):
    """The value with each of its parts in turn replaced by something of another type."""
    yield from (None, 7, "x", [], [None], {"a": []})
    if isinstance(value, dict):
        yield from (value | {key: part} for key in value for part in damaged(value[key]))
    elif isinstance(value, list):
        yield from ([*value[:n], part, *value[n + 1 :]] for n in range(len(value)) for part in damaged(value[n]))


def test_a_misshapen_record_is_rejected_or_gives_a_trace_that_can_be_stored(load):
    call = {"id": "c", "function": {"name": "f", "arguments": {"a": 1}}}
    messages = [
        *MESSAGES,
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "content": [{"type": "text"}]},
    ]
    record = {"messages": messages, "tools": [{"name": "f", "parameters": {}}], "model": "m", "created": 1}
    items = load(*map(json.dumps, damaged(record)))
    assert {type(item) for item in items} == {Trace, Rejected}
    for trace in (item for item in items if isinstance(item, Trace)):
        assert Trace.model_validate_json(trace.model_dump_json()) == trace
