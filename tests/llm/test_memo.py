import pytest

from nightschool.llm.local import memo
from nightschool.llm.local.memo import Memo
from tests.support.server import call


@pytest.fixture
def weights(tmp_path):
    (tmp_path / "a.gguf").write_text("weights")
    return tmp_path / "a.gguf"


def request(text, **more):
    return {"messages": [{"role": "user", "content": text}], "temperature": 0, "seed": 1} | more


def test_a_greedy_reply_is_recalled_for_the_same_model_and_request_whatever_the_seed(weights):
    Memo(weights).remember(request("greedy"), {"id": "first"})
    assert Memo(weights).recall(request("greedy", seed=2)) == {"id": "first"}
    assert Memo(weights).recall(request("greedy", extra_body={"grammar": "root"})) is None
    weights.write_text("other weights")
    assert Memo(weights).recall(request("greedy")) is None


def test_a_sampled_reply_is_never_recalled(weights):
    Memo(weights).remember(request("sampled", temperature=0.7), {"id": "first"})
    assert Memo(weights).recall(request("sampled", temperature=0.7)) is None


def test_the_ids_of_tool_calls_make_no_other_request_but_their_arguments_do(weights):
    def after(id, order):
        return request(
            "", messages=[call("get", id, order=order), {"role": "tool", "tool_call_id": id, "content": "x"}]
        )

    Memo(weights).remember(after("a", 1), {"id": "first"})
    assert Memo(weights).recall(after("b", 1)) == {"id": "first"}
    assert Memo(weights).recall(after("a", 2)) is None


def test_the_oldest_replies_make_room(weights, monkeypatch):
    monkeypatch.setattr(memo, "MAX_REPLIES", 2)
    for text in "abc":
        Memo(weights).remember(request(text), {"id": text})
    assert [Memo(weights).recall(request(text)) for text in "abc"] == [None, {"id": "b"}, {"id": "c"}]


def test_a_damaged_file_only_costs_the_saving(weights):
    Memo(weights).remember(request("a"), {"id": "first"})
    (memo.cache_folder() / "replies.sqlite").write_text("not a database, and long enough to be read as one" * 9)
    Memo(weights).remember(request("a"), {"id": "first"})
    assert Memo(weights).recall(request("a")) is None
