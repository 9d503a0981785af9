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
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nightschool.review.status import read_state
from nightschool.store.intake import drain
from tests.support.quiz import make_quiz, propose, pupil
from tests.support.server import ScriptedServer
from tests.support.workspaces import make_workspace

SPOOLERS, SPOOLED_EACH, SAMPLES = 4, 500, 5
MODEL_SECONDS = 0.2
TRIALS, TEMPLATES = 4, 500
NIGHT = """
import sys
from nightschool.workspace import WorkspaceFolder
from tests.support.workspaces import night
while True:
    night(WorkspaceFolder.open(sys.argv[1]))
"""
SPOOLER = """
import sys, time
from nightschool.traces.trace import Step, Trace
from nightschool.workspace import WorkspaceFolder
spool = WorkspaceFolder.open(sys.argv[1]).spool
for number in range(int(sys.argv[3])):
    spool.put(Trace(id=f"{sys.argv[2]}-{number}", steps=(Step(text="word " * 300),) * 10))
    time.sleep(0.02)
"""
WORDS = "flight seat bag fare gate change cancel refund economy business passenger reservation the a to of".split()


class Cost(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float
    answer: str


def timed(root: Path, *arguments: object) -> Cost:
    """The command in a process of its own, start-up included."""
    line = [sys.executable, "-m", "nightschool", "--json", "--workspace", str(root), *map(str, arguments)]
    start = time.perf_counter()
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as child:
        assert child.stdout
        answer = child.stdout.read()
        _, status, used = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{arguments[0]} failed: {answer}")
    megabytes = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Cost(time.perf_counter() - start, used.ru_utime + used.ru_stime, megabytes, answer)


def show(name: str, samples: Sequence[Cost], more: str = "") -> float:
    """Gives the median in seconds."""
    seconds, cpu = statistics.median(c.seconds for c in samples), statistics.median(c.cpu for c in samples)
    spread = f" (median of {len(samples)}, worst {max(c.seconds for c in samples):.2f} s)" if samples[1:] else ""
    print(f"  {name}: {seconds:.2f} s{spread}, CPU {cpu:.2f} s, {max(c.megabytes for c in samples):.0f} MB{more}")
    return seconds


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
        show(name, samples)
    print(f"  {read_state(workspace).traces} traces stored")


def template(number: int) -> dict[str, Any]:
    """About the mean of τ-bench's airline episodes: a long policy, six tool calls and seven turns.

    `@@` stands for the episode's number, so that no two episodes have the same ids or error messages.
    """
    draw = random.Random(number)

    def text(words: int) -> str:
        return " ".join(draw.choices(WORDS, k=words))

    messages: list[dict[str, Any]] = [{"role": "system", "content": "Follow the airline's policy. " * 210}]
    for turn in range(7):
        messages.append({"role": "user", "content": text(20)})
        if turn:
            arguments = json.dumps({"reservation_id": f"R{turn}@@", "note": text(12)})
            name = draw.choice(("get_reservation", "search_flights", "update_flights"))
            found = [{"flight": f"HAT{draw.randrange(999)}", "price": draw.random(), "note": text(9)} for _ in range(6)]
            result = f"Error: reservation R{turn}@@ is locked" if draw.random() < 0.1 else json.dumps(found)
            call = {"id": f"c{turn}", "type": "function", "function": {"name": name, "arguments": arguments}}
            messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": call["id"], "name": name, "content": result})
        messages.append({"role": "assistant", "content": text(50)})
    return {"reward": float(draw.random() < 0.4), "traj": messages}


def episodes(count: int, tau_bench: Path | None) -> Iterator[str]:
    """Lines of JSON. Each is a template with a task and trial of its own."""
    records = json.loads(tau_bench.read_bytes()) if tau_bench else map(template, range(TEMPLATES))
    tails = [json.dumps({k: v for k, v in record.items() if k not in ("task_id", "trial")})[1:] for record in records]
    for number in range(count):
        tail = tails[number % len(tails)].replace("@@", str(number))
        yield f'{{"task_id": {number // TRIALS}, "trial": {number % TRIALS}, {tail}\n'


def at_size(root: Path, count: int, again: int, tau_bench: Path | None) -> dict[str, float]:
    """Seconds by command, starting from an empty workspace. The first `again` episodes are imported twice."""
    database = make_workspace(root, None, None).data / "nightschool.duckdb"
    log, head = root / "episodes.jsonl", root / "again.jsonl"
    for path, lines in ((log, count), (head, again)):
        with path.open("w", encoding="utf-8") as file:
            file.writelines(episodes(lines, tau_bench))
            file.flush()
            os.fsync(file.fileno())  # Or writing it out would compete with the import.
    print(f"{count:,} episodes of {log.stat().st_size / count / 1000:.1f} kB:")
    ingest = timed(root, "ingest", log)
    log.unlink()
    stored = json.loads(ingest.answer)["episodes"]
    rate = f", {stored / ingest.seconds:,.0f} episodes/s, database {database.stat().st_size / 1e6:,.0f} MB"
    seconds = {"ingest": show("ingest", [ingest], rate)}
    show(f"ingest of {again:,} duplicates", [timed(root, "ingest", head)])
    for command, samples in (("diagnose", 3), ("status", SAMPLES)):
        seconds[command] = show(command, [timed(root, command) for _ in range(samples)])
    return seconds


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=100_000, help="the larger size; the other is a tenth of it")
    parser.add_argument("--tau-bench", type=Path, metavar="FILE", help="repeat these episodes, and generate none")
    parser.add_argument("--no-night", action="store_true", help="leave out the timings during a night")
    options = parser.parse_args(argv)
    if options.episodes < 10:
        parser.error("--episodes must be 10 or more")
    small, large = options.episodes // 10, options.episodes
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as folder:
        # First, while this process is small: a child's peak memory starts from its parent's.
        show("--help", [timed(Path(folder), "--help") for _ in range(SAMPLES)])
        before, after = (at_size(Path(folder, str(n)), n, small, options.tau_bench) for n in (small, large))
        growth = ", ".join(f"{name} {after[name] / before[name]:.1f} times" for name in before)
        print(f"From {small:,} to {large:,} episodes: {growth}")
        if not options.no_night:
            during_a_night(Path(folder, "night"))


if __name__ == "__main__":
    main()
