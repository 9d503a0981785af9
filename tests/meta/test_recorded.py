import asyncio

import pytest

from benchmarks.meta_replies import CASES, Case


@pytest.mark.parametrize(
    ("name", "components"),
    [
        ("order-desk-bare", ["working_memory", "working_memory"]),
        ("order-desk-board", ["checkers", "working_memory"]),
        ("db-upkeep-bare", ["checkers", "checkers"]),
    ],
)
def test_a_strong_models_recorded_replies_are_valid_and_pass_the_screens(name, components):
    case = Case(CASES / name)
    asyncio.run(case.consult())
    assert (len(case.recording.answered), case.recording.refused) == (
        len(list((case.folder / "replies").iterdir())),
        [],
    )
    assert [draft.patch.component for draft in case.drafts] == components
