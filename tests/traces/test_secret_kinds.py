"""Secrets in code, manifests and JSON results, and text that only looks like one."""

import json

import pytest

from nightschool.traces.redact import Redactor


def stored(text):
    return json.loads(Redactor().json(json.dumps({"content": text})))["content"]


@pytest.mark.parametrize(
    "text",
    [
        '{"password": 48151623}',
        '[{"name": "Authorization", "value": "Basic 48151623"}]',
        '{"cookies": {"sessionid": "a48151623"}}',
        'password: str = "48151623"',
        'const apiKey: string = "48151623"',
        'os.environ["API_KEY"] = "48151623"',
        "**Password:** 48151623",
        "- name: DB_PASSWORD\n  value: a48151623",
        "curl \\\n  -su admin:48151623 host",
        'curl -b "session=48151623" host',
        "Server=x;Pwd=/48151623+;",
        "password = Summer(48151623)",
    ],
)
def test_the_value_is_masked(text):
    assert "48151623" not in stored(text)


@pytest.mark.parametrize(
    "text", ['{"boarding_pass": "issued"}', 'FAIL_TO_PASS: ["test_a"]', "token = self.token", "password: str"]
)
def test_ordinary_text_stays(text):
    assert stored(text) == text


@pytest.mark.parametrize(("pattern", "text"), [(r"\$\d+\s", "pay $5\n"), (r"(?m)^PIN \d+$\n", "PIN 5\n")])
def test_a_pattern_can_match_the_last_line_break(pattern, text):
    assert "5" not in Redactor([pattern]).text(text)
