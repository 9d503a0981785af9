import pytest

from nightschool.errors import BadInput
from nightschool.traces.scores import ScoreRow, parse_score, read_scores


@pytest.mark.parametrize(
    ("typed", "score"),
    [("1,0", 1), ("TRUE", 1), (False, 0), ("85%", 0.85), ("33,3\u00a0%", 0.333), (" .5 ", 0.5), (1e-7, 1e-7)],
)
def test_scores_are_read_as_people_type_them(typed, score):
    assert parse_score(typed) == score


@pytest.mark.parametrize("typed", ["85", -0.1, "101%", "n/a", float("nan"), "0_1", [1]])
def test_anything_else_is_refused_by_value(typed):
    with pytest.raises(ValueError, match="The score") as error:
        parse_score(typed)
    assert str(typed) in str(error.value)


def test_rows_name_a_task_or_an_episode_and_bad_ones_are_set_aside(tmp_path):
    path = tmp_path / "scores.csv"
    path.write_text("Trace ID;Task;Trial;Reward;Feedback\n;007;2;0,5;late\ne1;;;0\n;a;0;7\n;a;first;1\n;;0;1\n")
    by_task, by_episode, *bad = read_scores(path)
    assert by_task == ScoreRow(line=2, task="007", trial=2, score=0.5, feedback="late")
    assert by_episode == ScoreRow(line=3, episode="e1", score=0)
    assert [row.line for row in bad] == [4, 5, 6]
    assert "line 4: The score '7' is outside 0 to 1" in str(bad[0])
    assert "'first' is not a whole number" in bad[1].reason


def test_zero_and_false_are_values_in_json(tmp_path):
    path = tmp_path / "scores.jsonl"
    path.write_text('{"task_id": 0, "trial": 0, "score": false}')
    assert list(read_scores(path)) == [ScoreRow(line=1, task="0", trial=0, score=0)]


def test_a_missing_file_is_bad_input(tmp_path):
    with pytest.raises(BadInput, match="No such file"):
        list(read_scores(tmp_path / "scores.csv"))
