"""Damaged input of every format must give episodes that can be stored, or rejections that say why."""

import json
import random

import pytest
from backports.zstd import zipfile

from nightschool.traces.conventions import Conventions
from nightschool.traces.readers import Rejected, read
from nightschool.traces.redact import Redactor
from nightschool.traces.text_calls import with_calls
from nightschool.traces.trace import parse_trace, serialised
from tests.traces.readers.samples import DIALECTS, ENVELOPES, INSPECT_SAMPLE, LOGS, USER, in_text

SAMPLES = {
    **LOGS,
    **{name: ENVELOPES["log"](messages) for name, messages in DIALECTS.items()},
    **{name: wrap(DIALECTS["gemini"]) for name, wrap in ENVELOPES.items()},
    "mini": [{"trajectory_format": "mini-swe-agent-1", "info": {}, "messages": in_text("```bash\nls\n```", "a")}],
    "tau": [{"task_id": 1, "reward": 1, "info": {}, "traj": DIALECTS["chat"]}],
    "tau2": [{"task_id": 1, "termination_reason": "user_stop", "reward_info": {}, "messages": DIALECTS["chat"]}],
    "native": [{"id": "e", "format": 1, "steps": [{"user": ["Hi"], "calls": [{"name": "f"}]}]}],
}
ODD = [
    None,
    True,
    -1,
    1e308,
    10**30,
    "",
    "x",
    "\ud800\0",
    "[",
    "[" * 150 + "]" * 150,
    [],
    [None],
    [[]],
    {},
    {"a": []},
    USER,
]
MARKS = [
    *'<tool_call> </tool_call> <function=f> </function> <parameter=p> <code> <tool_response> { } [ ] " \\ \n'.split(
        " "
    ),
    *("```bash\n", "\n```", "Action: f\n", "Action Input:", "\nObservation:", '{"name": 1}', "<returncode>"),
    *("password", "token", ": ", " = ", "--", "curl -u a:", "'", "://", "@", "cookie: a=", "x1"),
]
ROUNDS = [60, pytest.param(1500, marks=pytest.mark.exhaustive)]


def mutated(value, draw):
    if not value or not isinstance(value, dict | list) or draw.random() < 0.12:
        return draw.choice([*ODD, [value], json.dumps(value)])
    if isinstance(value, list):
        place = draw.randrange(len(value))
        return [
            *value[:place],
            *draw.choice([[], [value[place]] * 2, *[[mutated(value[place], draw)]] * 6]),
            *value[place + 1 :],
        ]
    key = draw.choice(list(value))
    rest = {other: item for other, item in value.items() if other != key}
    return rest if draw.random() < 0.15 else value | {key: mutated(value[key], draw)}


def torn(data, draw):
    start = draw.randrange(len(data))
    return data[:start] + draw.randbytes(draw.randrange(3)) + data[start + draw.choice([0, 1, 9, len(data)]) :]


def check(path):
    items = list(read([path], Conventions()))
    assert items
    for item in items:
        if isinstance(item, Rejected):
            assert item.reason.endswith(".")
        else:
            assert parse_trace(Redactor().json(serialised(item))).id == item.id


@pytest.mark.parametrize("rounds", ROUNDS)
@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_records_and_bytes(tmp_path, name, rounds):
    draw, path = random.Random(name), tmp_path / "log.jsonl"
    for _ in range(rounds):
        records = list(SAMPLES[name])
        for _ in range(draw.randint(1, 3)):
            place = draw.randrange(len(records))
            records[place] = mutated(records[place], draw)
        data = "".join(f"{json.dumps(record)}\n" for record in records).encode()
        path.write_bytes(torn(data, draw) if draw.random() < 0.2 else data)
        check(path)


@pytest.mark.parametrize("rounds", ROUNDS)
@pytest.mark.parametrize("compression", [zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD])
def test_damaged_archives(tmp_path, compression, rounds):
    with zipfile.ZipFile(path := tmp_path / "run.eval", "w", compression) as archive:
        archive.writestr("header.json", json.dumps({"eval": {}}))
        archive.writestr("samples/1.json", json.dumps(INSPECT_SAMPLE))
    draw, whole = random.Random(compression), path.read_bytes()
    for _ in range(rounds):
        flipped = bytearray(whole)
        flipped[draw.randrange(len(whole))] = draw.randrange(256)
        path.write_bytes(draw.choice([flipped, torn(whole, draw)]))
        check(path)


@pytest.mark.parametrize("rounds", ROUNDS)
def test_text_that_is_full_of_marks(write, rounds):
    draw = random.Random(0)
    for _ in range(rounds):
        texts = ["".join(draw.choices(MARKS, k=draw.randrange(12))) * draw.choice([1, 1, 50]) for _ in range(2)]
        assert all(call["function"]["name"] for call in with_calls({}, texts[0])["tool_calls"])
        check(write("log.jsonl", in_text(*texts)))
