"""Speed of the store, through the real commands: `python -m benchmarks.store`. The model is scripted."""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple

from nightschool.flows.standing import standing
from nightschool.store.intake import drain
from tests.support.quiz import make_quiz, propose, pupil
from tests.support.server import ScriptedServer
from tests.support.workspaces import make_workspace

SPOOLERS, SPOOLED_EACH, SAMPLES = 4, 500, 5
MODEL_SECONDS = 0.2
NIGHT = """
import sys
from nightschool.workspace import Workspace
from tests.support.workspaces import night
while True:
    night(Workspace.open(sys.argv[1]))
"""
SPOOLER = """
import sys, time
from nightschool.traces.trace import Step, Trace
from nightschool.workspace import Workspace
spool = Workspace.open(sys.argv[1]).spool
for number in range(int(sys.argv[3])):
    spool.put(Trace(id=f"{sys.argv[2]}-{number}", steps=(Step(text="word " * 300),) * 10))
    time.sleep(0.02)
"""
WORDS = "flight seat bag fare gate change cancel refund economy business passenger reservation the a to of".split()


class Cost(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float
    answer: Any


def timed(root: Path, *arguments: object) -> Cost:
    line = [sys.executable, "-m", "nightschool", *map(str, arguments), "--json", "--workspace", str(root)]
    start = time.perf_counter()
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        assert child.stdout
        answer = json.load(child.stdout)
        _, status, used = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{arguments[0]} failed: {answer}")
    return Cost(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, answer)


def during_a_night(root: Path) -> None:
    """Nights follow one another, so that one is always at work. Each approval is rolled back for the next."""
    with ScriptedServer(pupil) as server:
        workspace = make_quiz(root, server.url)
        patches = [propose(workspace, board="next", attempts=number + 1) for number in range(SAMPLES)]
        # A long collection keeps the night from gating these patches again while they are briefly stale.
        make_quiz(root, server.url, options={"train": 1500})
        working = threading.Event()
        server.script = lambda body: working.set() or time.sleep(MODEL_SECONDS) or pupil(body)
        costs: dict[str, list[Cost]] = {"status": [], "approve": []}
        with subprocess.Popen([sys.executable, "-c", NIGHT, root]) as night:
            try:
                working.wait()
                spoolers = [
                    subprocess.Popen([sys.executable, "-c", SPOOLER, root, f"agent{number}", str(SPOOLED_EACH)])
                    for number in range(SPOOLERS)
                ]
                for patch in patches:
                    costs["status"].append(timed(root, "status"))
                    costs["approve"].append(timed(root, "approve", patch.id))
                    timed(root, "rollback")
                for spooler in spoolers:
                    spooler.wait()
            finally:
                night.kill()
    # The night's longest hold on the database is its intake of a full spool.
    intake = threading.Thread(target=drain, args=(workspace,))
    intake.start()
    costs["status, during intake"] = [timed(root, "status")]
    intake.join()
    print(f"During a night, while {SPOOLERS} processes spool {SPOOLERS * SPOOLED_EACH} traces:")
    for name, samples in costs.items():
        seconds = [cost.seconds for cost in samples]
        cpu = statistics.median(cost.cpu for cost in samples)
        print(f"  {name}: median {statistics.median(seconds):.2f} s, worst {max(seconds):.2f} s, CPU {cpu:.2f} s")
    print(f"  {standing(workspace).traces} traces stored")


def episode(number: int) -> dict[str, Any]:
    """About the mean of τ-bench's airline episodes: a long policy, six tool calls and seven turns."""
    draw = random.Random(number)

    def text(words: int) -> str:
        return " ".join(draw.choices(WORDS, k=words))

    messages: list[dict[str, Any]] = [{"role": "system", "content": "Follow the airline's policy. " * 210}]
    for turn in range(7):
        messages.append({"role": "user", "content": text(20)})
        if turn:
            arguments = json.dumps({"reservation_id": f"R{draw.getrandbits(24):06X}", "note": text(12)})
            name = draw.choice(("get_reservation", "search_flights", "update_flights"))
            found = [{"flight": f"HAT{draw.randrange(999)}", "price": draw.random(), "note": text(9)} for _ in range(6)]
            result = f"Error: flight HAT{draw.randrange(999)} is full" if draw.random() < 0.1 else json.dumps(found)
            call = {"id": f"c{turn}", "type": "function", "function": {"name": name, "arguments": arguments}}
            messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": call["id"], "name": name, "content": result})
        messages.append({"role": "assistant", "content": text(50)})
    return {"task_id": number // 4, "trial": number % 4, "reward": float(draw.random() < 0.4), "traj": messages}


def at_scale(root: Path, episodes: int) -> None:
    make_workspace(root, None, None)
    log = root / "episodes.jsonl"
    with log.open("w", encoding="utf-8") as file:
        file.writelines(f"{json.dumps(episode(number))}\n" for number in range(episodes))
    print(f"{episodes:,} generated episodes of {log.stat().st_size / episodes / 1000:.1f} kB:")
    for arguments in (("ingest", log), ("status",), ("diagnose",), ("export",)):
        cost = timed(root, *arguments)
        rate = f", {cost.answer['episodes'] / cost.seconds:,.0f} episodes/s" if arguments[0] == "ingest" else ""
        print(f"  {arguments[0]}: {cost.seconds:.2f} s, CPU {cost.cpu:.2f} s, {cost.megabytes:.0f} MB{rate}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=10_000)
    episodes = parser.parse_args().episodes
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as folder:
        # First, while this process is small: a child's peak memory starts from its parent's.
        at_scale(Path(folder, "scale"), episodes)
        during_a_night(Path(folder, "night"))


if __name__ == "__main__":
    main()
