"""Files that other projects wrote. They are not ours to distribute, so these tests skip without them."""

from pathlib import Path

import pytest

from nightschool.traces.conventions import Conventions
from nightschool.traces.readers import read

FOLDER = Path(__file__).resolve().parents[4] / "shared" / "traces"

pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="needs ../shared/traces")


def load(pattern):
    return list(read(sorted(FOLDER.glob(pattern)), Conventions()))


@pytest.mark.parametrize(
    ("pattern", "source", "episodes", "calls", "scores"),
    [
        ("tau_bench/*", "tau-bench", 100, 621, [0] * 69 + [1] * 31),
        ("tau2/*", "tau2", 2, 11, [0, 1]),
        ("openai/zava*", "openai", 5, 28, []),
        ("openai/stock*", "openai", 10, 10, []),
        ("anthropic/parallel*", "anthropic", 1, 4, []),
        ("anthropic/tool_with*", "anthropic", 1, 1, []),
        ("otel_genai/genai*", "otel", 2, 2, []),
        ("otel_genai/pydantic*", "otel", 1, 1, []),
        ("openinference/*", "openinference", 1, 4, []),
        ("langfuse/openai*", "langfuse", 1, 1, []),
        ("langfuse/langgraph*", "langfuse", 1, 1, []),
        ("atif/openhands*", "atif", 1, 2, []),
        ("atif/trajectory*", "atif", 1, 0, []),
    ],
)
def test_each_file_gives_its_known_counts(pattern, source, episodes, calls, scores):
    traces = load(pattern)
    assert [trace.source for trace in traces] == [source] * episodes
    assert sum(len(step.calls) for trace in traces for step in trace.steps) == calls
    assert sorted(trace.score for trace in traces if trace.score is not None) == scores


def test_the_whole_folder_gives_distinct_episodes_and_no_rejection():
    traces = list(read([FOLDER], Conventions()))
    assert len({trace.id for trace in traces}) == len(traces) == 127


def test_tau_bench_gives_its_known_turns_and_errors():
    traces = load("tau_bench/*")
    steps = [step for trace in traces for step in trace.steps if step.text or step.calls]
    assert (len(steps), sum(not step.calls for step in steps)) == (1381, 760)
    assert sum(not seen.ok for step in steps for seen in step.observations) == 63
