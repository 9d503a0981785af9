"""Signs that hold for any agent: a made-up value, and a reply that the token limit cut off."""

import json

import pytest

from nightschool import Task
from nightschool.components.memory import Memory
from nightschool.meta.clusters import find_clusters
from nightschool.meta.guesses import Guesses
from nightschool.meta.signs import Kind
from tests.meta.cases import evidence_of, play
from tests.support.library import Library, Loan
from tests.support.server import Raw, call, say
from tests.support.workspaces import night


def episode(*replies, prompt="Renew Emma."):
    script = iter([*replies, say("Done.")])
    return play(Memory(), Task("t", prompt), Loan(Library(), False), lambda _: next(script))


def guesses(trace, *others):
    return [(guess.argument, guess.read) for guess in Guesses(evidence_of([trace, *others], Memory())).of(trace)]


def test_a_guessed_id_is_sent_to_the_read_that_does_not_need_it_and_an_optional_value_to_none():
    guessed = episode(call("renew_book", book_id="12345", note="As asked."))
    assert guesses(guessed) == [("book_id", "search_books"), ("note", "")]


def test_a_value_from_the_user_or_a_result_is_no_guess():
    assert not guesses(episode(call("renew_book", book_id="B-5"), prompt="Renew B-5."))
    assert not guesses(episode(call("search_books", title="Emma"), call("renew_book", book_id="B-71", note="Emma")))


def test_what_passing_runs_compose_themselves_is_no_guess():
    passing = episode(call("search_books", title="Emma"), call("renew_book", book_id="B-71", note="Gladly."))
    failing = episode(call("renew_book", book_id="12345", note="As asked."))
    assert guesses(failing, passing.but(id="p", score=1)) == [("book_id", "search_books")]


@pytest.mark.parametrize(("content", "finish"), [("", "length"), ("Let me think about", "length"), ("", "stop")])
def test_a_reply_lost_to_the_token_limit_is_not_blamed_on_memory(workspace, server, content, finish):
    choice = {"index": 0, "message": say(content), "finish_reason": finish}
    answer = {"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 512}}
    server.script = lambda _: Raw(200, json.dumps(answer))

    done = night(workspace)

    assert [(found.summary, found.cause) for found in done.run.diagnoses] == [(Kind.CUT_OFF.summary, "model")]
    assert done.proposals == []


def test_a_guess_outranks_the_signs_that_follow_from_it():
    assert find_clusters(evidence_of([episode(call("renew_book", book_id="1"))], Memory()))[0].kind is Kind.UNSEEN_VALUE
