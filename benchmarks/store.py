"""Speed of the store, through the real commands: `python -m benchmarks.store`. The model is scripted."""

import argparse
import compileall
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
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import psutil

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
from nightschool.store.workspace import WorkspaceFolder
from tests.support.workspaces import night
while True:
    night(WorkspaceFolder.open(sys.argv[1]))
"""
SPOOLER = """
import sys, time
from nightschool.traces.trace import Step, Trace
from nightschool.store.workspace import WorkspaceFolder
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


class PeakMemory(threading.Thread):
    """Samples the memory of a process together with its workers."""

    def __init__(self, pid: int) -> None:
        super().__init__()
        self.megabytes, self._process, self._done = 0.0, psutil.Process(pid), threading.Event()

    def run(self) -> None:
        while not self._done.wait(0.2):
            with suppress(psutil.Error):
                family = [self._process, *self._process.children(recursive=True)]
                self.megabytes = max(self.megabytes, sum(member.memory_info().rss for member in family) / 2**20)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self.join()


def timed(root: Path, *arguments: object, release: Path | None = None) -> Cost:
    """The command in a process of its own, start-up included. `release` is a folder with another version's source."""
    line = [sys.executable, "-m", "nightschool", "--json", "--workspace", str(root), *map(str, arguments)]
    start = time.perf_counter()
    with (
        subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, cwd=release) as child,
        PeakMemory(child.pid) as memory,
    ):
        assert child.stdout
        answer = child.stdout.read()
        _, status, used = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{arguments[0]} failed: {answer}")
    megabytes = max(memory.megabytes, used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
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


def against(folder: Path, commit: str, count: int, rounds: int, tau_bench: Path | None) -> None:
    """Imports one file with this source and with a commit's, in turns, so that both meet the same machine."""
    release, log = folder / "release", folder / "episodes.jsonl"
    release.mkdir()
    source = subprocess.run(["git", "archive", commit, "nightschool"], check=True, capture_output=True).stdout
    subprocess.run(["tar", "-x", "-C", release], input=source, check=True)
    compileall.compile_dir(release, quiet=1)
    with log.open("w", encoding="utf-8") as file:
        file.writelines(episodes(count, tau_bench))
        file.flush()
        os.fsync(file.fileno())
    costs: dict[Path | None, list[Cost]] = {release: [], None: []}
    for _ in range(rounds):
        for version, samples in costs.items():
            with tempfile.TemporaryDirectory() as root:
                Path(root, "nightschool.toml").touch()
                samples.append(timed(Path(root), "ingest", log, release=version))
    if len({json.loads(cost.answer)["tool_calls"] for samples in costs.values() for cost in samples}) > 1:
        raise SystemExit("The two versions stored different numbers of calls.")
    print(f"ingest of {count:,} episodes:")
    before, after = show(commit[:7], costs[release]), show("this source", costs[None])
    print(f"  {before / after:.2f} times as fast")


def long_episode(steps: int, score: int, talks: bool) -> str:
    """Reads, writes and errors on ever new orders, so that no question about one step has an early answer."""
    messages: list[dict[str, Any]] = [{"role": "user", "content": "Refund the damaged orders."}]
    for step in range(steps):
        name, order = ("get_order", "refund_order", "bash")[step % 3], f"A{step // 3}"
        arguments = {"command": f"cat {order}.txt"} if name == "bash" else {"order": order, "code": f"X{step}"}
        result = f"Error: order {order} is locked" if step % 4 == 0 else json.dumps({"order": order, "total": step})
        call = {"id": f"c{step}", "function": {"name": name, "arguments": arguments}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        if talks and step % 10 == 0:
            messages.append({"role": "user", "content": f"Yes, go on with order {order}."})
    return json.dumps({"task_id": f"t{talks}", "score": score, "feedback": "It missed one.", "messages": messages})


def by_length(folder: Path, steps: int) -> None:
    """Diagnoses a passing and a failing episode, each with and without a user who goes on talking."""
    print("diagnose of 4 long episodes:")
    medians = []
    for length in (steps // 10, steps):
        root = make_workspace(folder / f"steps-{length}", None, None).root
        lines = (long_episode(length, score, talks) for score in (0, 1) for talks in (False, True))
        (root / "long.jsonl").write_text("\n".join(lines))
        timed(root, "ingest", root / "long.jsonl")
        samples = [timed(root, "diagnose") for _ in range(3)]
        medians.append((show(f"{length:,} steps", samples), statistics.median(cost.cpu for cost in samples)))
    seconds, cpu = (long / short for short, long in zip(*medians, strict=True))
    print(f"  ten times the steps take {seconds:.1f} times as long, and {cpu:.1f} times the CPU")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=100_000, help="the larger size; the other is a tenth of it")
    parser.add_argument("--tau-bench", type=Path, metavar="FILE", help="repeat these episodes, and generate none")
    parser.add_argument("--no-night", action="store_true", help="leave out the timings during a night")
    parser.add_argument("--against", metavar="COMMIT", help="only compare ingest with that of this commit")
    parser.add_argument("--rounds", type=int, default=3, help="how often each version runs, with --against")
    parser.add_argument("--steps", type=int, help="only time diagnose, on episodes of this length and a tenth of it")
    options = parser.parse_args(argv)
    if options.episodes < 10:
        parser.error("--episodes must be 10 or more")
    small, large = options.episodes // 10, options.episodes
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as folder:
        if options.against:
            against(Path(folder), options.against, large, options.rounds, options.tau_bench)
        if options.steps:
            by_length(Path(folder), options.steps)
        if options.against or options.steps:
            return
        # First, while this process is small: a child's peak memory starts from its parent's.
        show("--help", [timed(Path(folder), "--help") for _ in range(SAMPLES)])
        before, after = (at_size(Path(folder, str(n)), n, small, options.tau_bench) for n in (small, large))
        growth = ", ".join(f"{name} {after[name] / before[name]:.1f} times" for name in before)
        print(f"From {small:,} to {large:,} episodes: {growth}")
        if not options.no_night:
            during_a_night(Path(folder, "night"))


if __name__ == "__main__":
    main()
