import pytest

from nightschool.traces.conventions import Conventions

READS = "get_update list_updates web_search github.getIssue mcp__github__get_issue mcp_github_get_issue search_and_read"
WRITES = (
    "delete_list create_view execute_query find_and_replace get_or_create_user list_delete check_in mcp__search__index"
)


@pytest.mark.parametrize("tool", [*READS.split(), *WRITES.split()])
def test_a_tool_s_name_tells_whether_it_writes(tool):
    assert Conventions().is_write(tool) == (tool in WRITES.split())
