"""The models here are scripted, so this tests only that the benchmarks count rightly."""

import asyncio
import json
import re

import pytest

from benchmarks.corrections import finding, repeats
from benchmarks.relay.exchange import Labels
from benchmarks.relay.seats import Seats
from nightschool.errors import BadInput
from nightschool.observer import Observer
from tests.support import uv_team
from tests.support.server import ScriptedServer, call, say


def test_the_judge_is_scored_against_labels_for_every_message(tmp_path):
    pip = ("pip install a", "A secret result.")
    said = [uv_team.WORDS[0], uv_team.WORDS[1], "That broke it.", "Wrong file.", "Thanks."]
    uv_team.write_sessions(tmp_path / "logs" / "team", [uv_team.session(n, "Add.", pip, s) for n, s in enumerate(said)])
    sessions = finding.load(tmp_path / "logs")
    finding.export(sessions, tmp_path)
    page = (tmp_path / "labelling" / "page-1.txt").read_text("utf-8")
    assert re.findall(r"(?m)^>>> (\S+) (.*)", page) == [(f"{n}.1", words) for n, words in enumerate(said)]
    with ScriptedServer(uv_team.judge) as server:
        asyncio.run(finding.judge(sessions, tmp_path, server.url))
    (tmp_path / "labels.txt").write_text("0.1 yes\n1.1 no\n2.1 yes\n3.1 yes\n")
    with pytest.raises(BadInput, match=r"4\.1"):
        finding.score(sessions, tmp_path)
    (tmp_path / "labels.txt").write_text("0.1 yes\n1.1 no\n2.1 yes\n3.1 Yes\n4.1 no\n")
    assert re.search(r"all +5 +1/2 \(50%\) +1/3 \(33%\)", finding.score(sessions, tmp_path))


@pytest.mark.slow
def test_one_night_counts_repeats_in_other_sessions_and_needs_few_answerers(tmp_path):
    logs = [own["messages"] for own in repeats.sessions()]
    calls = {own[1]["content"]: [m for m in own if m["role"] == "assistant"][-1] for own in logs}

    def model(body):
        opening, text = body["messages"][0]["content"], json.dumps(body["messages"])
        if opening.startswith("You find"):
            *_, mistake, last = json.loads(body["messages"][1]["content"])
            wish = mistake["calls"][0].split()[0].replace("pip", "uv")
            return say(json.dumps({"corrections": [{"message": 2, "quote": last["person"], "step": 1, "wish": wish}]}))
        if opening.startswith(("You group", "You grade")):
            return uv_team.judge(body)
        if not opening.startswith("You are a coding agent"):
            if "list_episodes" in json.dumps(body["tools"]) and not body["messages"][2:]:
                return call("list_episodes", outcome="failed", contains="pip install")
            return uv_team.investigator(body)
        recorded = next(reply for request, reply in calls.items() if body["messages"][1]["content"].startswith(request))
        return call("Bash", command="uv add it") if "`uv add`" in text and "ModuleNotFound" in text else recorded

    with ScriptedServer(model) as server:
        lines = repeats.measure(tmp_path, server.url, Observer())
        paid = len(server.requests)
        assert (repeats.measure(tmp_path, server.url, Observer()), len(server.requests)) == (lines, paid)
    assert "At 18 corrected moments, the mistake was repeated 18 times without the patch and 12 with it." in lines[-2]
    assert "0 of 36 uncorrected" in lines[-2]
    seats = Seats(tmp_path)
    for headers, body in zip(server.headers, server.requests, strict=True):
        seats.seat_for(Labels.of({name.lower(): value for name, value in headers.items()}, body))
    assert len(seats.all) == 7
