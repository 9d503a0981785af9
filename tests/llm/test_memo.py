from nightschool.llm.local import memo


def request(text, **more):
    return {"messages": [{"role": "user", "content": text}], "temperature": 0, "seed": 1} | more


def test_a_greedy_reply_is_recalled_for_the_same_model_and_request_whatever_the_seed():
    memo.remember("local/a", request("greedy"), {"id": "first"})
    assert memo.recall("local/a", request("greedy", seed=2)) == {"id": "first"}
    assert memo.recall("local/b", request("greedy")) is None
    assert memo.recall("local/a", request("greedy", extra_body={"grammar": "root"})) is None


def test_a_sampled_reply_is_never_recalled():
    memo.remember("local/a", request("sampled", temperature=0.7), {"id": "first"})
    assert memo.recall("local/a", request("sampled", temperature=0.7)) is None
