import asyncio
import json
import subprocess
import sys
import threading
import time
import urllib.request

import pytest

from nightschool import Episode, Workspace
from nightschool.errors import BadInput
from nightschool.flows.prefect.artifacts import patch_pages
from nightschool.review.canary import watch, watch_once
from nightschool.review.report.review import points
from tests.serving.proxy.test_service import opening
from tests.support.canaries import harm_in_production, versions
from tests.support.quiz import audit
from tests.support.server import say
from tests.support.workspaces import make_workspace, night


@pytest.fixture
def patch(pending):
    return Workspace(pending.root).status().pending[0]


def test_a_share_of_episodes_gets_the_patch_and_a_gain_is_reported_to_the_approver(pending, patch, cli):
    started = cli("canary", patch, "--share", 0.5, "--who", "ada", "--json", "--workspace", pending.root).json
    served = versions(pending, 60, lambda version: float(version == started["version"]))

    assert 15 < served.count(started["version"]) < 45
    home = Workspace(pending.root)
    assert home.status().canary.finding == "gain" and "It shows a gain" in str(home.show(patch))
    assert [(entry.who, entry.action) for entry in audit(pending)][-1] == ("ada", "start canary")

    home.approve(patch, who="bo")
    assert (home.status().canary, home.status().approved_by, pending.versions.share()) == (None, "bo", None)


def test_a_shadow_changes_nothing_and_shows_what_the_patch_would_have_said(pending, patch):
    home = Workspace(pending.root)
    home.canary(patch, shadow=True)
    assert set(versions(pending, 20)) == {home.status().version}
    assert home.canary(patch).shadow.totals["unscored"].advised == 20
    for text in (str(home.show(patch)), home.report().report.read_text("utf-8")):
        assert "would have acted in 20 of 20 production episodes" in text and "“Refund order 1.” (unscored)" in text


def test_stopping_or_rejecting_ends_the_share(pending, patch):
    home = Workspace(pending.root)
    for end in (lambda: home.canary(patch, stop=True), lambda: home.reject(patch)):
        home.canary(patch, share=0.9)
        end()
        assert set(versions(pending, 10)) == {home.status().version}
    for bad, cause in (
        ({"share": 0.5}, "is rejected"),
        ({"share": 10}, "0.01 to 0.9"),
        ({"share": 0.5, "stop": True}, "one of"),
    ):
        with pytest.raises(BadInput, match=cause):
            home.canary(patch, **bad)


@pytest.mark.slow
def test_the_real_proxy_withdraws_a_harmful_patch_with_no_restart(pending, patch):
    line = [sys.executable, "-m", "nightschool", "proxy", "--port", "0", "--json"]
    with subprocess.Popen(line, cwd=pending.root, stdout=subprocess.PIPE, text=True) as child:
        try:
            url = json.loads("".join(child.stdout.readline() for _ in range(3)))["url"].removesuffix("/v1")
            harmful = Workspace(pending.root).canary(patch, share=0.5).version

            def episode(name):
                with urllib.request.urlopen(
                    f"{url}/episodes/{name}/v1/chat/completions", json.dumps(opening()).encode()
                ) as r:
                    patched = r.headers["X-Nightschool-Version"] == harmful
                urllib.request.urlopen(f"{url}/episodes/{name}/score", json.dumps({"score": int(not patched)}).encode())
                return patched

            assert any([episode(f"a{number}") for number in range(40)])  # noqa: C419
            deadline = time.monotonic() + 60
            while pending.versions.share() and time.monotonic() < deadline:
                time.sleep(0.05)
            assert not any(episode(f"b{number}") for number in range(30))
        finally:
            child.terminate()
    assert (Workspace(pending.root).status().canary.finding, audit(pending)[-1].action) == ("harm", "stop canary")


def test_harm_is_announced_whoever_sees_it_first_and_is_not_forgotten(pending, patch):
    home, said = Workspace(pending.root), []
    harmful = home.canary(patch, share=0.5).version
    versions(pending, 40, lambda version: float(version != harmful))
    assert home.status().canary.finding == "harm"
    for _ in range(2):
        watch_once(pending, said.append)
    assert said == [f"The canary of patch {patch} shows harm. It was stopped."]
    for again in (lambda: home.canary(patch, share=0.2), lambda: home.approve(patch)):
        with pytest.raises(BadInput, match="does harm"):
            again()


def test_harm_that_no_one_has_looked_at_yet_needs_an_override_of_its_own(pending, patch, cli):
    harm_in_production(pending, patch)
    for flags in (["--why", "It reads well"], ["--despite-harm"]):
        refused = cli("approve", patch, *flags, "--workspace", pending.root)
        assert refused.code == 2 and "With the patch: 0.0%" in refused.err and "--despite-harm" in refused.err
    assert cli("approve", patch, "--despite-harm", "--why", "The grader broke", "--workspace", pending.root).code == 0
    assert audit(pending)[-1].why == "Despite the harm that its canary showed: The grader broke"


def test_harm_comes_before_the_gain_wherever_the_patch_is_shown(pending, patch):
    harm_in_production(pending, patch)
    home = Workspace(pending.root)
    assert "It shows harm. With the patch: 0.0%" in str(home.log())
    gain = points(home.show(patch).gain)
    page = home.report().report.read_text("utf-8").partition("<main>")[2]
    form = patch_pages(pending.redactor, home.show(patch).review)[0].markdown
    for text in (page, form, str(home.show(patch)), str(home.status()), str(home.log())):
        assert text.lower().index("harm") < text.index(gain)
    assert f"nightschool approve {patch}" not in page


@pytest.mark.slow
def test_a_second_test_of_a_patch_does_not_clear_its_harm(pending, patch, server):
    harm_in_production(pending, patch)
    Workspace(pending.root).status()
    (again,) = night(
        make_workspace(pending.root, server.url, agent={"max_steps": 15}, approval={"auto": True})
    ).proposals
    assert (again.id != patch, again.status) == (True, "pending")
    with pytest.raises(BadInput, match="does harm"):
        Workspace(pending.root).approve(again.id, why="It passed twice")


def test_a_stale_patch_gets_no_traffic(pending, patch, server):
    home = Workspace(make_workspace(pending.root, server.url, agent={"max_steps": 9}).root)
    with pytest.raises(BadInput, match="is stale"):
        home.canary(patch)


def test_a_judge_that_hangs_does_not_keep_a_harmful_patch_live(pending, patch, server):
    judge = {"model": "openai/judge", "api_base": server.url}
    home, asked, back = make_workspace(pending.root, server.url, judge=judge), threading.Event(), threading.Event()
    harmful = Workspace(home.root).canary(patch, share=0.5).version
    server.script = lambda _: (asked.set(), back.wait(60), say('{"reason": "Fine.", "score": 1}'))[-1]
    with Episode.open(home.root, id="unscored") as episode:
        episode.prepare([{"role": "user", "content": "Refund order 2."}])
        episode.review(say("Done."))
        episode.finish(None)

    async def share_while_it_hangs():
        watching = asyncio.create_task(watch(home, print))
        assert await asyncio.to_thread(asked.wait, 60)
        versions(home, 40, lambda version: float(version != harmful))
        deadline = time.monotonic() + 30
        while (share := home.versions.share()) and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        watching.cancel()
        back.set()
        return share

    assert not asyncio.run(share_while_it_hangs())
