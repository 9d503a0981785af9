import asyncio
from dataclasses import replace

import pytest

from nightschool.components.memory import Memory
from nightschool.components.skills import Skill
from nightschool.components.versions import Version
from nightschool.config import AgentConfig
from nightschool.flows import evaluation, history
from nightschool.flows.observer import Silent
from nightschool.store.database import transaction
from tests.support.quiz import audit, files_of, rows, sees_board, with_settings
from tests.support.server import ScriptedServer, say
from tests.support.workspaces import make_workspace, night

FLAGGED = Skill(
    name="flagged", description="When an order is flagged.", body="Call inspect({order}).", errors=("is flagged",)
)
DEAD = Skill(name="lost-parcel", description="When a parcel is lost.", body="Apologise.", errors=("parcel is lost",))


def start_from(workspace, memory):
    history.active_version(workspace, Version.of(memory))
    return workspace


def traces(workspace, where):
    ids = [id for (id,) in rows(workspace, f"SELECT id FROM traces WHERE {where} ORDER BY seq")]
    with transaction(workspace) as store:
        return store.episodes.traces(ids)


def test_every_arm_gives_the_agent_what_its_name_says(tmp_path, server, cli):
    memory = with_settings(Memory((FLAGGED, DEAD, DEAD.but(name="parcel-lost"))), board="next")
    home = start_from(make_workspace(tmp_path, server.url, options={"train": 3, "test": 4}), memory)
    night(make_workspace(tmp_path, server.url, options={"train": 3, "test": 4}, budget={"max_episodes": 3}))
    home = make_workspace(tmp_path, server.url, options={"train": 3, "test": 4})

    result = cli("evaluate", "--arms", "all", "--json", "--workspace", home.root).json

    print(result)
    arms = result["arms"]
    assert {name: arm["same_as"] for name, arm in arms.items()} == {
        **dict.fromkeys(["none", "active", "history", "library", "always-remind", "no-skills", "no-working-memory"]),
        "no-retrieval": "no-skills",
        "no-checkers": "active",
    }
    assert result["episodes"] == 7 * 4
    (past,) = {t.preface for t in traces(home, f"split = 'test' AND version = '{arms['history']['version']}'")} - {""}
    assert all(trace.opening in past for trace in traces(home, "split = 'train'"))
    assert not any(trace.opening in past for trace in traces(home, "split = 'test'"))
    shelved = [t for t in traces(home, "split = 'test'") if "Call inspect({order})." in t.preface]
    assert len(shelved) == 4 and not any(step.delivered for trace in shelved for step in trace.steps)
    assert {past, shelved[0].preface} <= {r["messages"][0]["content"].partition("\n\n")[2] for r in server.requests}
    assert home.versions.load(arms["always-remind"]["version"]).memory.retrieval.reminders.always
    assert "always-remind" in audit(home)[-1].why
    print(cli("evaluate", "--arms", "all", "--attempts", 3, "--workspace", home.root))
    assert 0
