from pathlib import Path

import pytest

from tests.support.workspaces import command


@pytest.mark.slow
def test_the_demo_learns_approves_and_reports_on_a_scripted_model(tmp_path, server, prefect_env):
    model = ("--model", "openai/scripted", "--api-base", server.url)
    done = command("demo", tmp_path / "demo", *model, "--json", env=prefect_env).json
    assert [patch["status"] for patch in done["patches"]] == ["applied"]
    assert done["evolved"] > done["baseline"] and Path(done["report"]).is_file()
