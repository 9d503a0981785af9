"""Several proxies, kills, a store that goes down, and an exchange in place of a shared disk."""

import asyncio
import json
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import aiohttp
import pytest

from nightschool import Episode, Workspace
from nightschool.components.checkers import Checkers
from nightschool.components.memory import Memory
from nightschool.components.versions import Version
from nightschool.components.working_memory import WorkingMemory
from nightschool.serving.proxy.state import valkey
from nightschool.store.active import active_version
from nightschool.store.intake import drain
from tests.serving.proxy.conftest import Proxy
from tests.serving.proxy.frameworks import clients
from tests.serving.proxy.test_frameworks import KNOWN, careless
from tests.serving.proxy.test_service import BOARD, opening, work
from tests.support.clerk import clerk
from tests.support.prefect_server import eventually, free_port
from tests.support.production import STATE_SERVER, TOOLS, ProxyProcess, conversation, state_server
from tests.support.providers import Claude, OpenAI
from tests.support.quiz import traces
from tests.support.server import say
from tests.support.workspaces import make_workspace

needs_valkey = pytest.mark.skipif(not STATE_SERVER, reason="It needs valkey-server or redis-server on the PATH.")


def home_with_board(root, server, **production):
    home = make_workspace(root, server.url, None, production=production)
    active_version(home.storage, Version.of(Memory(working_memory=BOARD)))
    return home


def stored(home):
    drain(home.storage)
    return traces(home, "source = 'production'")


def get(url):
    with urllib.request.urlopen(url) as response:
        return response.read().decode()


class InTurn:
    """A load balancer that gives each request to the next proxy."""

    def __init__(self, *proxies):
        self._proxies = list(proxies)

    def post(self, *arguments, **headers):
        self._proxies.append(proxy := self._proxies.pop(0))
        return proxy.post(*arguments, **headers)


@contextmanager
def proxies(*homes):
    started = [Proxy(home, 0, "") for home in homes]
    try:
        yield started
    finally:
        for proxy in started:
            proxy.stop()


@needs_valkey
@pytest.mark.parametrize("size", [40, pytest.param(200, marks=pytest.mark.exhaustive)])
@pytest.mark.slow
def test_two_proxies_serve_many_conversations_while_one_is_killed(tmp_path, server, size):
    async def crowd(first, second):
        steps, halfway = iter(range(10**6)), asyncio.Event()

        async def restart():
            await halfway.wait()
            await asyncio.to_thread(first.kill_and_restart)

        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            urls, count = [first.url, second.url], lambda: next(steps) == size * 9 // 4 and halfway.set()
            return (await asyncio.gather(restart(), *(conversation(session, urls, n, count) for n in range(size))))[1:]

    with state_server() as url:
        home = home_with_board(tmp_path, server, state=url)
        with ProxyProcess(home.root) as first, ProxyProcess(home.root) as second:
            closed = asyncio.run(crowd(first, second))

    assert closed == [[1, 2, 3, 4]] * size
    for request in server.requests:
        done = [c["function"]["arguments"][11:-1] for m in request["messages"] for c in m.get("tool_calls") or ()]
        assert not any(f"Next request: Close ticket {n}." in str(request["messages"][-1]) for n in done)
    found = stored(home)
    assert [(trace.score, len(list(trace.observations())), trace.faults) for trace in found] == [(1, 4, ())] * size


@pytest.mark.parametrize("named", [{}, {"X_Nightschool_Episode": "a"}])
def test_proxies_that_share_nothing_rebuild_the_state_from_the_transcript(tmp_path, server, named):
    with proxies(*(home_with_board(tmp_path / name, server) for name in "ab")) as both:
        assert work(InTurn(*both), **named)[0] == [1, 2, 3]


@needs_valkey
@pytest.mark.parametrize(("client", "provider"), [(clients.anthropic, Claude), (clients.openai_responses, OpenAI)])
def test_kept_notes_and_stored_responses_move_between_proxies(tmp_path, server, client, provider, monkeypatch):
    """Each request meets a proxy that has just started."""
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made up")
    server.script, port = provider(careless), free_port()
    agent = {"model": "anthropic/claude"} if provider is Claude else {}
    with state_server() as url:
        home = make_workspace(tmp_path, server.url, None, agent=agent, production={"state": url})
        active_version(
            home.storage, Version.of(Memory((), WorkingMemory(board="all"), checkers=Checkers(checks=[KNOWN])))
        )
        running = [Proxy(home, port, "")]

        def refund(order):
            running.pop().stop()
            running.append(Proxy(home, port, ""))
            return "Refunded."

        client(f"{running[0].address}/v1", refund, stream=False)
        running.pop().stop()
    assert not server.script.refusals and "[done] Refund order 12." in json.dumps(server.requests[-1])


@needs_valkey
def test_while_the_state_server_is_down_requests_go_through_and_the_trace_says_so(tmp_path, server, monkeypatch):
    monkeypatch.setattr(valkey, "REST_SECONDS", 0)
    port = free_port()
    with proxies(home := home_with_board(tmp_path, server, state=f"redis://127.0.0.1:{port}")) as (proxy,):
        closed, (name,) = work(proxy)
        assert closed == [1, 2, 3] and json.loads(get(f"{proxy.address}/health"))["status"] == "degraded"
        with state_server(port):
            assert proxy.post({"score": 1}, f"/episodes/{name}/score").status == 200
    (trace,) = stored(home)
    assert (trace.score, len(trace.steps)) == (1, 4) and "the state server is down" in trace.faults[0]


def test_an_open_episode_survives_a_kill_and_its_journal_holds_no_secret(tmp_path, server):
    home, key = home_with_board(tmp_path, server), "sk-" + "3f9a1c77" * 6
    with ProxyProcess(home.root) as proxy:
        body = opening(f"Close ticket 1. My key is {key}.")
        urllib.request.urlopen(f"{proxy.url}/episodes/a/v1/chat/completions", json.dumps(body).encode()).close()
        proxy.kill_and_restart()
        assert not any(key.encode() in path.read_bytes() for path in home.data.glob("live*"))
        urllib.request.urlopen(f"{proxy.url}/episodes/a/score", b'{"score": 0}').close()
    assert [(trace.score, str(trace.steps[0].calls[0])) for trace in stored(home)] == [(0, "close(ticket=1)")]


def test_a_score_that_could_not_be_written_can_be_sent_again(proxy):
    work(proxy, X_Nightschool_Episode="a")
    proxy.workspace.spool.folder.write_text("in the way")
    assert proxy.post({"score": 1}, "/episodes/a/score").status == 500
    proxy.workspace.spool.folder.unlink()
    assert proxy.post({"score": 1}, "/episodes/a/score").status == 200
    assert (proxy.spooled()["a"].score, len(proxy.spooled()["a"].steps)) == (1, 3)


def test_a_request_in_flight_is_answered_after_sigterm(tmp_path, server):
    release = threading.Event()
    server.script = lambda _: release.wait(60) and say("Hi.")
    with ProxyProcess(make_workspace(tmp_path, server.url, None).root) as proxy, ThreadPoolExecutor(1) as pool:
        answer = pool.submit(
            get, urllib.request.Request(f"{proxy.url}/v1/chat/completions", json.dumps(opening()).encode())
        )
        eventually(lambda: server.requests)
        proxy.process.terminate()
        time.sleep(0.5)
        release.set()
        assert "Hi." in answer.result() and proxy.process.wait(60) == 0


def test_health_needs_no_token_and_metrics_count_what_happened(start):
    proxy = start(token="sesame")
    version = proxy.activate(working_memory=WorkingMemory(stop_with_open_goals=False))
    work(proxy, Authorization="Bearer sesame")
    assert json.loads(get(f"{proxy.address}/health")) == {"status": "ok", "version": version}
    lines = get(urllib.request.Request(f"{proxy.address}/metrics", headers={"X-Api-Key": "sesame"})).splitlines()
    assert {
        'nightschool_requests_total{route="chat/completions",status="200"} 4.0',
        f'nightschool_holds_total{{version="{version}"}} 1.0',
        f'nightschool_memory_info{{version="{version}"}} 1.0',
        "nightschool_added_seconds_count 4.0",
        "nightschool_faults_total 0.0",
    } <= set(lines)


@pytest.mark.parametrize(("model", "unproved"), [("scripted", 0), ("other", 1)])
def test_the_metrics_say_when_memory_is_served_to_another_model(pending, server, model, unproved):
    version = (nights := Workspace(pending.root)).approve(nights.status().pending[0]).version
    with ProxyProcess(make_workspace(pending.root, server.url, agent={"keep_model": True}).root) as proxy:
        body = json.dumps(opening() | {"model": model}).encode()
        get(urllib.request.Request(f"{proxy.url}/v1/chat/completions", body))
        assert f'nightschool_unproved_total{{version="{version}"}} {unproved}.0' in get(f"{proxy.url}/metrics")


@pytest.fixture
def bucket(monkeypatch):
    from moto.server import ThreadedMotoServer

    (s3 := ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)).start()
    settings = {"ENDPOINT_URL": f"http://127.0.0.1:{port}", "ACCESS_KEY_ID": "made up", "SECRET_ACCESS_KEY": "made up"}
    for name, value in (settings | {"EC2_METADATA_DISABLED": "true", "DEFAULT_REGION": "us-east-1"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    urllib.request.urlopen(urllib.request.Request(f"http://127.0.0.1:{port}/shared", method="PUT")).close()
    yield "s3://shared/desk"
    s3.stop()


def test_an_approval_reaches_a_proxy_that_shares_only_the_exchange(tmp_path, pending, server, bucket):
    nights = Workspace(make_workspace(pending.root, server.url, production={"exchange": bucket}).root)
    (patch,) = nights.status().pending
    edge = make_workspace(tmp_path / "edge", server.url, None, production={"exchange": bucket})
    with proxies(edge) as (proxy,):
        assert work(proxy)[0] == [1, 2]
        version = nights.approve(patch).version
        eventually(lambda: version in get(f"{proxy.address}/health"), seconds=10)
        closed, (name,) = work(proxy)
        proxy.post({"score": 1}, f"/episodes/{name}/score")
    with Episode.open(edge.root) as episode:
        assert episode.version == version

    nights.status()
    assert closed == [1, 2, 3] and [trace.score for trace in traces(pending, "source = 'production'")].count(1) == 1
    assert len(traces(pending, "source = 'production'")) == 3 and not list(edge.data.glob("*.duckdb"))


def test_a_second_workspace_takes_nothing_over_and_a_lost_exchange_loses_no_trace(tmp_path, server, caplog):
    server.script, folder = clerk, tmp_path / "exchange"
    nights = home_with_board(tmp_path / "nights", server, exchange=str(folder))
    other = make_workspace(tmp_path / "other", server.url, None, production={"exchange": str(folder)})
    active_version(other.storage)
    assert "another workspace publishes there" in caplog.text

    (folder / "spool").write_text("in the way")
    with Episode.open(other.root) as episode:
        assert episode.version == nights.versions.active_id()
    (folder / "spool").unlink()
    Episode.open(other.root).finish(1)
    assert (len(stored(other)), len(stored(nights))) == (0, 2)


@needs_valkey
def test_memory_works_on_real_values_where_the_journal_has_masked_ones(tmp_path, server):
    with state_server() as url:
        home = make_workspace(tmp_path, server.url, None, production={"state": url}, traces={"redact": [r"\d{6}"]})
        active_version(home.storage, Version.of(Memory(working_memory=BOARD)))
        with proxies(home, home) as both:
            closed, (name,) = work(InTurn(*both), " ".join(f"Close ticket 10000{n}." for n in (1, 2, 3)))
            both[0].post({"score": 1}, f"/episodes/{name}/score")
    (trace,) = stored(home)
    assert (closed, len(list(trace.observations())), trace.faults) == ([100001, 100002, 100003], 3, ())


@needs_valkey
def test_a_side_call_on_one_proxy_loses_no_step_that_another_takes_meanwhile(tmp_path, server):
    release, named = threading.Event(), {"X_Nightschool_Episode": "a"}
    server.script = lambda body: clerk(body) if body.get("tools") else release.wait(60) and say("A title.")
    title = {"messages": [{"role": "user", "content": "Give a title."}]}
    with state_server() as url, proxies(*[home := home_with_board(tmp_path, server, state=url)] * 2) as (one, other):
        with ThreadPoolExecutor(1) as pool:

            def begin_side_call():
                pool.submit(other.post, title, **named)
                eventually(lambda: title["messages"] in [body["messages"] for body in server.requests])

            work(one, after_first=begin_side_call, **named)
            release.set()
        other.post({"score": 1}, "/episodes/a/score")
    assert [len(list(trace.observations())) for trace in stored(home)] == [3]


def test_a_chain_of_responses_keeps_its_episode_across_a_kill(tmp_path, server):
    server.script, home = OpenAI(clerk), home_with_board(tmp_path, server)
    with ProxyProcess(home.root) as proxy:
        body = {
            "instructions": "Help.",
            "input": "Close ticket 1.",
            "tools": [{"type": "function", **TOOLS[0]["function"]}],
        }
        first = json.loads(get(urllib.request.Request(f"{proxy.url}/v1/responses", json.dumps(body).encode())))
        proxy.kill_and_restart()
        result = {"type": "function_call_output", "call_id": first["output"][-1]["call_id"], "output": "Closed."}
        body |= {"previous_response_id": first["id"], "input": [result]}
        get(urllib.request.Request(f"{proxy.url}/v1/responses", json.dumps(body).encode()))
    assert [[goal.status for goal in trace.steps[-1].after.goals] for trace in stored(home)] == [["done"]]
