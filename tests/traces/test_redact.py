import json

import pytest

from nightschool.contract import Tool
from nightschool.errors import BadInput
from nightschool.traces.redact import MASK, Redactor
from nightschool.traces.trace import Call, Observation, Step, Trace

# Assembled here, so that secret scanners do not take this file for a leak.
BODY = "Zq7" * 14


def trace_with(text="", arguments=None, **fields):
    call = Call(id="c1", name="log_in", arguments=arguments or {})
    step = Step(user=(text,), calls=(call,), observations=(Observation(call=call, content=text),))
    return Trace(**{"id": "e1", "steps": (step,), **fields})


def redacted(trace, *patterns):
    return Trace.model_validate_json(Redactor(patterns).json(trace.model_dump_json()))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *(
            (f"use\n{prefix}{BODY} now", f"use\n{MASK} now")
            for prefix in ("sk-proj-", "sk_live_", "AIza", "ghp_", "glpat-", "hf_", "xoxb-")
        ),
        ("AKIA" + "Q7" * 8, MASK),
        (f"eyJ{BODY}.eyJ{BODY}.{BODY} ok", f"{MASK} ok"),
        (f"curl -H 'Authorization: Bearer {BODY}'", f"curl -H 'Authorization: Bearer {MASK}'"),
        ("Authorization: Basic YW5uOnB3", f"Authorization: Basic {MASK}"),
        (f"x-api-key: {BODY}", f"x-api-key: {MASK}"),
        ("postgres://ann:p@ss@db/shop", f"postgres://ann:{MASK}@db/shop"),
        (f"a\n-----BEGIN RSA PRIVATE KEY-----\n{BODY}\n-----END RSA PRIVATE KEY-----\nb", f"a\n{MASK}\nb"),
        ('{"Password": "two \\"words", "n": 1}', f'{{"Password": "{MASK}", "n": 1}}'),
        ("{'client_secret': 'abc'}", f"{{'client_secret': '{MASK}'}}"),
        (json.dumps(json.dumps({"token": "abc"})), json.dumps(json.dumps({"token": MASK}))),
        ('密码 SECRET\u00a0=\u3000"é"', f'密码 SECRET\u00a0=\u3000"{MASK}"'),
        ("postgres://zoë:clé@db", f"postgres://zoë:{MASK}@db"),
        (f"密钥sk-{BODY}已泄露", f"密钥{MASK}已泄露"),
        ("GET /v1?api_key=abc&page=2", f"GET /v1?api_key={MASK}&page=2"),
    ],
)
def test_a_secret_is_masked_in_text_and_in_a_trace(text, expected):
    assert Redactor().text(text) == expected
    assert redacted(trace_with(text)).opening == expected


@pytest.mark.parametrize(
    "text",
    [
        "see task-management-and-planning-notes",
        "The bearer certificate is void. Your password: it must be long.",
        '{"next_page_token": "abc", "input_tokens": 12, "key": "colour"}',
        "http://shop.example:8080/a@b",
        "PWD=/srv/app\nError: invalid token: expired\ndocker login --password-stdin shop",
        "token = next(tokens)\nif password == other:\n    secret = settings['name']",
        "Reset your password on the account page.",
    ],
)
def test_ordinary_text_is_left_alone(text):
    document = trace_with(text).model_dump_json()
    assert Redactor().json(document) is document


@pytest.mark.parametrize(
    "form",
    [
        "db:\n  password: §\n  port: 1",
        "  12\tsmtp_pass   = §",
        "set the api key = § today",
        "My password: §",
        "> Cookie: sid=§",
        "curl -H 'Cookie: sid=§' shop.example",
        "Set-Cookie: sid=§",
        "psql --db-password § -h db",
        "psql --password '§' -h db",
        'run(["psql", "--password", "§"])',
        "mysql -u app -p§ shop",
        "curl -s -u ann:§ shop.example",
        "Server=db;Pwd=§;Uid=app",
        "Endpoint=sb://bus;SharedAccessKey=§",
        "<password>§</password>",
    ],
)
@pytest.mark.parametrize("value", ["made-up", "m4de+up/0=="])
@pytest.mark.parametrize("wrap", [str, lambda text: json.dumps({"out": f"a\n{text}\nb"})], ids=["text", "json"])
def test_a_value_with_a_secret_s_name_is_masked_once_and_the_rest_is_kept(form, value, wrap):
    after = redacted(trace_with(wrap(form.replace("§", value)))).opening
    assert after == wrap(form.replace("sid=§", "§").replace("§", MASK)) == Redactor().text(after)


def test_a_secret_in_a_list_of_arguments_or_of_headers_is_masked():
    arguments = {"argv": ["psql", "--password", "x"], "headers": [{"name": "Cookie", "value": "a=1"}], "pwd": "/srv"}
    assert redacted(trace_with(arguments=arguments)).steps[0].calls[0].arguments == arguments | {
        "argv": ["psql", "--password", MASK],
        "headers": [{"name": "Cookie", "value": MASK}],
    }


def test_a_lone_surrogate_hides_no_secret():
    assert Redactor().text("\ud83d token=abc") == f"\ud83d token={MASK}"


def test_secret_named_arguments_are_masked_but_their_schema_is_not():
    tool = Tool("log_in", parameters={"properties": {"password": {"type": "string"}}})
    trace = redacted(trace_with(arguments={"user": "ann", "auth": {"apiKey": 1234}}, tools=(tool,)))
    assert trace.steps[0].calls[0].arguments == {"user": "ann", "auth": {"apiKey": MASK}}
    assert trace.tools == (tool,)


def test_secrets_of_the_environment_are_masked_also_where_json_escapes_them(monkeypatch):
    monkeypatch.setenv("SHOP_DB_PASSWORD", 'née "quoted"')
    monkeypatch.setenv("SHOP_KEY", "short")
    text = json.dumps(['née "quoted"', "short"])
    assert redacted(trace_with(text)).opening == f'["{MASK}", "short"]'


def test_patterns_reach_values_but_not_ids_or_syntax():
    card = "4111" * 4
    trace = trace_with("password: a b\nnext", {"id": card, "card": int(card)}, id=card, task=card, score=1 / 3)
    after = redacted(trace, r"\d{16}", r"^password: .*")
    assert (after.id, after.task, after.score) == (card, card, 1 / 3)
    assert after.opening == f"{MASK}\nnext"
    assert after.steps[0].calls[0].arguments == {"id": MASK, "card": MASK}


def test_a_pattern_that_matches_everything_leaves_a_valid_trace():
    after = redacted(trace_with("hello", ending="stopped"), ".*")
    assert (after.id, after.ending, after.opening, after.instructions) == ("e1", "stopped", MASK, "")


def test_a_broken_pattern_is_named():
    with pytest.raises(BadInput, match=r"'\(card' is not a regular expression"):
        Redactor(["(card"])
