import json

import pytest


@pytest.fixture
def compare(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(base, candidate, *options):
        (tmp_path / "base.csv").write_bytes(base.encode())
        (tmp_path / "candidate").write_bytes(candidate.encode())
        return cli("compare", "base.csv", "candidate", *options)

    return run


def csv(scores):
    return "task_id,score\n" + "".join(f"t{task},{score}\n" for task, score in enumerate(scores))


@pytest.mark.parametrize(
    ("tasks", "wins", "losses", "verdict", "p"),
    [(20, 4, 0, "inconclusive", 1 / 16), (50, 15, 1, "pass", 17 / 65536), (20, 3, 6, "reject", 233 / 256)],
)
def test_compare_gives_the_gate_s_known_answers_with_no_workspace(compare, tasks, wins, losses, verdict, p):
    ties = [0] * (tasks - wins - losses)

    result = compare(csv([0] * wins + [1] * losses + ties), csv([1] * wins + [0] * losses + ties), "--json")

    answer = result.json
    assert (result.code, answer["verdict"], answer["tasks"]) == (0, verdict, tasks)
    assert (answer["p_value"], answer["gain"]) == pytest.approx((p, (wins - losses) / tasks))
    assert answer["interval"][0] <= answer["gain"] <= answer["interval"][1]


def test_the_way_a_file_was_saved_does_not_change_the_answer(compare):
    trials = [(f"t{task}", trial, int(task < 9 + trial)) for trial in (0, 1) for task in range(20)]
    clean = "task_id,trial,score\n" + "".join(f"{task},{trial},{score}\n" for task, trial, score in trials)
    typed = "\ufeffMay\r\n\r\nTask_ID;Trial;SCORE\r\n" + "".join(
        f"{task};{trial};{('0,0', 'TRUE')[score]}\r\n" for task, trial, score in reversed(trials)
    )
    one_line = json.dumps([{"task_id": task, "score": score} for task, _, score in trials])
    base = csv([0] * 20) + csv([0] * 20).partition("\n")[2]

    first, *others = (compare(base, text, "--json").json for text in (clean, typed, one_line))

    assert first["gain"] == 0.475
    assert others == [first, first]


@pytest.mark.parametrize(
    ("candidate", "cause"),
    [
        (csv([1]), "only in the base file: 't1'"),
        (csv([1, 85]), "'85' is outside 0 to 1"),
        (csv([1, "n/a"]), "line 3"),
        (csv([1, ""]), "line 3"),
        ("task_id,trial,score\nt0,1,1\nt0,1,0\nt1,1,0\n", "there twice"),
        ("", "candidate"),
    ],
)
def test_a_bad_or_unpaired_row_is_named_and_refused_never_dropped(compare, candidate, cause):
    result = compare(csv([0, 0]), candidate)

    assert (result.code, result.out) == (2, "")
    assert cause in result.err
