"""A long scripted investigation, sent through litellm to scripted providers that refuse what the real ones refuse."""

import json

import pytest

from tests.support.clerk import clerk
from tests.support.coach import BOARD, step
from tests.support.providers import Claude, Gemini
from tests.support.server import ScriptedServer, call
from tests.support.workspaces import make_workspace, night

READS = [call("read_episodes", episodes=[f"E{1 + n % 8}", f"E{1 + (n + 1) % 8}"]) for n in range(27)]


@pytest.mark.parametrize(
    ("kind", "model"), [(Claude, "anthropic/claude-opus-4-5"), (Gemini, "gemini/gemini-3-pro-preview")]
)
@pytest.mark.slow
def test_thirty_steps_outgrow_the_context_and_nothing_is_refused(tmp_path, server, monkeypatch, kind, model):
    monkeypatch.setenv("META_KEY", "made-up-key")
    draft = call("write_draft", steps=[step(BOARD, f"E{n}") for n in (1, 2)])
    ends = [draft, call("try_draft", draft="D1", tasks=["desk0-train-0"]), call("submit", draft="D1", reasoning="Yes.")]
    replies = iter(json.loads(json.dumps([*READS, *ends])))
    provider, server.script = kind(lambda _: next(replies, None) or call("nothing")), clerk
    with ScriptedServer(provider) as meta:
        settings = {"model": model, "api_base": meta.url.removesuffix("/v1"), "api_key_env": "META_KEY"}
        settings |= {"max_steps": 30, "context_tokens": 24_000}
        tables = {"meta": settings, "meta.params": {"reasoning_effort": "low"}}
        done = night(make_workspace(tmp_path, server.url, **tables))

    lengths = [len(body.get("messages") or body["contents"]) for body in meta.requests[:30]]
    assert provider.refusals == [] and done.proposals[0].rationale == "Yes."
    assert lengths.count(1) > 1 and max(lengths) > 5
    assert all(word in json.dumps(meta.requests[0]["tools"]) for word in ("near_misses", "pre_write", "references"))
