import pytest

from nightschool.components.words import stems


@pytest.mark.parametrize(
    "forms",
    [
        "cancel Cancelled cancellation",
        "modify modified",
        "reservation reservations",
        "reply replies",
        "delete deletion",
    ],
)
def test_the_forms_of_a_word_share_a_stem(forms):
    assert len(stems(forms)) == 1


@pytest.mark.parametrize("words", ["not note", "fill file", "plan plane"])
def test_different_words_stay_apart(words):
    assert len(stems(words)) == 2
