import asyncio

import pytest

from benchmarks.meta_replies import CASES, Case


@pytest.mark.parametrize("name", ["order-desk-bare", "order-desk-board", "db-upkeep-bare"])
def test_a_strong_models_recorded_diagnoses_are_valid(name):
    case = Case(CASES / name)
    asyncio.run(case.consult())
    assert (len(case.recording.answered), case.recording.refused) == (
        len(list((case.folder / "replies").iterdir())),
        [],
    )
