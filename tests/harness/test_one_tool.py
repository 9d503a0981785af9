"""Agents that do everything through a shell or an interpreter, and tools that come from MCP servers."""

import pytest

from nightschool.components.checkers import Check
from nightschool.contract import Tool
from nightschool.harness.replay import Replayer
from nightschool.meta.clusters import find_clusters
from nightschool.meta.evidence import Evidence
from nightschool.meta.rules.operators import repairs
from nightschool.traces.conventions import Conventions
from nightschool.traces.trace import Call
from tests.harness.driver import Driver, memory, skill

SHELL = (Tool("bash", writes=True),)


@pytest.mark.parametrize(
    ("tool", "script", "label", "writes"),
    [
        ("bash", "ls -la | grep x 2>&1 >/dev/null", "ls", False),
        ("bash", "cd app && git -C . push origin", "git push", True),
        ("bash", "git log --oneline", "git log", False),
        ("bash", "echo 'rm -rf x'", "echo", False),
        ("bash", "echo $(rm x)", "rm", True),
        ("bash", "cat > f <<EOF\nhi\nEOF", "cat", True),
        ("bash", "sed -ni s/a/b/ f", "sed", True),
        ("bash", "find . -delete", "find", True),
        ("bash", "sudo /bin/rm x", "rm", True),
        ("bash", "ls 'unclosed", "ls", True),
        ("shell", ["bash", "-lc", "cat f"], "cat", False),
        ("python", "print(len(get_order(12)))", "get_order", False),
        ("python", "shop.cancel_order(get_order(12))", "cancel_order", True),
        ("python", "open('f', 'w')", "open", True),
        ("python", "subprocess.check_output('git push')", "check_output", True),
        ("python", "machine.stop()", "machine.stop", True),
        ("send_device_command", "sleep", "send_device_command", True),
        ("python", "def (", "python", True),
    ],
)
def test_a_script_is_named_and_classed_by_its_commands(tool, script, label, writes):
    call = Conventions().classed(Call(name=tool, arguments={"command": script}))
    assert (call.label, call.writes) == (label, writes)


@pytest.mark.parametrize(
    ("script", "found"),
    [
        ("bash -c 'cd app && rm x'", True),
        ("""sh -ec "bash -lc 'rm x'" """, True),
        ("eval 'rm x'", True),
        ("ls | xargs -n 1 -I {} rm {}", True),
        ("sudo -u root timeout 5 /bin/rm x", True),
        ("find . -name '*.tmp' -exec rm {} +", True),
        ("bash -c 'echo rm'", False),
        ("ls | xargs grep rm", False),
        ("find . -name rm", False),
    ],
)
def test_a_command_that_another_one_starts_is_found(script, found):
    assert ("rm" in Conventions().classed(Call(name="bash", arguments={"command": script})).names) == found


def test_namespaces_and_read_only_hints_decide_whether_a_tool_writes():
    tool = Conventions().tool
    assert not tool({"name": "mcp__shop__get_order"}).writes and tool({"name": "mcp__search__delete_index"}).writes
    assert not tool({"name": "weather", "annotations": {"readOnlyHint": True}}).writes
    assert tool({"name": "get_lock", "annotations": {"readOnlyHint": False}}).writes


def test_skills_and_checks_name_a_command():
    check = Check(name="no-rm", kind="pre_write", tools=("rm",), require="false", message="Move it instead.")
    agent = Driver("Tidy up.", memory([skill(tools=("git push",))], [check]), tools=SHELL)
    assert agent.call("bash", command="git status") and agent.call("bash", command="git commit -m x")
    assert not agent.call("bash", command="git push") and "Mind the rules." in agent.shown()
    assert not agent.call("bash", command="cd x; rm y") and "Move it instead." in agent.shown()


def test_the_rules_learn_which_command_must_come_first():
    def run(number, commands, score, remembered=None):
        agent = Driver("Push it.", remembered, tools=SHELL)
        stood = [agent.call("bash", command=command) for command in commands]
        return stood, agent.trace().but(id=f"e{number}", task=f"t{number}", score=score)

    good, bad = ["pytest -q", "git push"], ["git push"]
    traces = [run(n, good if n < 4 else bad, float(n < 4))[1] for n in range(8)]
    evidence = Evidence(memory(), traces, Replayer(Conventions(), 1000))
    (skipped,) = (cluster for cluster in find_clusters(evidence) if cluster.subject == "pytest")

    learned = next(repairs(skipped, [skipped], evidence))[0].apply(memory())
    assert (run(9, bad, 0, learned)[0], run(9, good, 1, learned)[0]) == ([False], [True, True])
