from jsonschema import Draft202012Validator

from nightschool import Tool
from nightschool.llm.constrained import Constrained
from nightschool.traces.chat import tool_schema

PARAMETERS = {"properties": {"to": {"$ref": "#/$defs/City"}, "note": True}, "$defs": {"City": {"enum": ["Oslo"]}}}
TOOLS = [tool_schema(Tool("send", parameters=PARAMETERS))]


def test_a_tools_references_resolve_inside_the_wrapped_schema():
    request = Constrained(TOOLS, "schema", False).request({"messages": []})
    validator = Draft202012Validator(request["response_format"]["json_schema"]["schema"])
    assert validator.is_valid({"call": {"name": "send", "arguments": {"to": "Oslo"}}})
    assert not validator.is_valid({"call": {"name": "send", "arguments": {"to": "Rome"}}})


def test_a_parameter_with_no_type_takes_any_value_under_the_grammar():
    grammar = Constrained(TOOLS, "grammar", False).request({"messages": []})["extra_body"]["grammar"]
    assert '"send(" (value | "null") ", " (value | "null") ")"' in grammar
