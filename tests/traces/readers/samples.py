"""One made-up episode in each dialect, envelope and log: a question, `sky(at=1)` with the result "sun", an answer."""

import json

TRACE = "5b8efff798038103d269b633813fc60c"
ASK, ANSWER, AT = "Weather?", "Sunny.", {"at": 1}
USER, REPLY = {"role": "user", "content": ASK}, {"role": "assistant", "content": ANSWER}
CALL = {"id": "c", "type": "function", "function": {"name": "sky", "arguments": json.dumps(AT)}}
CALLING = {"role": "assistant", "tool_calls": [CALL]}


def said(role, *blocks, key="content"):
    return {"role": role, key: list(blocks)}


def dumped(kind, **fields):
    return {"lc": 1, "type": "constructor", "id": ["langchain", "schema", "messages", kind], "kwargs": fields}


def in_text(call, result):
    return [USER, {"role": "assistant", "content": call}, {"role": "user", "content": result}, REPLY]


DIALECTS = {
    "chat": [USER, CALLING, {"role": "tool", "tool_call_id": "c", "content": "sun"}, REPLY],
    "name as role": [USER, CALLING, {"role": "sky", "content": "sun"}, REPLY],
    "responses": [
        USER,
        {"type": "function_call", "call_id": "c", "name": "sky", "arguments": json.dumps(AT)},
        {"type": "function_call_output", "call_id": "c", "output": "sun"},
        said("assistant", {"type": "output_text", "text": ANSWER}),
    ],
    "anthropic": [
        USER,
        said("assistant", {"type": "tool_use", "id": "c", "name": "sky", "input": AT}),
        said("user", {"type": "tool_result", "tool_use_id": "c", "content": "sun"}),
        REPLY,
    ],
    "gemini": [
        said("user", {"text": ASK}, key="parts"),
        said("model", {"text": "Hm.", "thought": True}, {"functionCall": {"name": "sky", "args": AT}}, key="parts"),
        said("user", {"functionResponse": {"name": "sky", "response": {"output": "sun"}}}, key="parts"),
        said("model", {"text": ANSWER}, key="parts"),
    ],
    "bedrock": [
        said("user", {"text": ASK}),
        said("assistant", {"toolUse": {"toolUseId": "c", "name": "sky", "input": AT}}),
        said("user", {"toolResult": {"toolUseId": "c", "content": [{"text": "sun"}]}}),
        said("assistant", {"text": ANSWER}),
    ],
    "vercel": [
        USER,
        said("assistant", {"type": "tool-call", "toolCallId": "c", "toolName": "sky", "input": AT}),
        said("tool", {"type": "tool-result", "toolCallId": "c", "output": {"type": "text", "value": "sun"}}),
        REPLY,
    ],
    "langchain": [
        dumped("HumanMessage", content=ASK),
        dumped("AIMessage", content="", tool_calls=[{"name": "sky", "args": AT, "id": "c"}]),
        {"type": "tool", "data": {"content": "sun", "tool_call_id": "c"}},
        {"type": "ai", "content": ANSWER},
    ],
    "sharegpt": [
        {"from": "human", "value": ASK},
        {"from": "function_call", "value": json.dumps({"name": "sky", "arguments": AT})},
        {"from": "observation", "value": "sun"},
        {"from": "gpt", "value": ANSWER},
    ],
    "react": in_text('Thought: Look.\nAction: sky\nAction Input: {"at": 1}', "Observation: sun"),
    "hermes": in_text(
        '<tool_call>\n{"name": "sky", "arguments": {"at": 1}}\n</tool_call>', "<tool_response>sun</tool_response>"
    ),
}


def exchanges(messages):
    return enumerate([(messages[:1], messages[1:2]), (messages[:3], messages[3:])], 1)


def gen_ai(request, response):
    messages = {"gen_ai.input.messages": json.dumps(request), "gen_ai.output.messages": json.dumps(response)}
    return {"gen_ai.operation.name": "chat", **messages}


def span(number, attributes, **fields):
    return {"trace_id": TRACE, "span_id": f"s{number}", "start_time": number, "attributes": attributes, **fields}


def observation(number, kind="GENERATION", **fields):
    return {"id": f"o{number}", "traceId": TRACE, "type": kind, "startTime": number, **fields}


def run(number, kind="llm", **fields):
    return {"id": f"r{number}", "trace_id": TRACE, "run_type": kind, "start_time": number, **fields}


def _jaeger(messages):
    tags = ((n, [{"key": k, "value": v} for k, v in gen_ai(*pair).items()]) for n, pair in exchanges(messages))
    spans = [{"traceID": TRACE, "spanID": f"s{n}", "startTime": n, "tags": own} for n, own in tags]
    return [{"data": [{"traceID": TRACE, "spans": spans}]}]


def _each(make):
    return lambda messages: [make(number, *pair) for number, pair in exchanges(messages)]


ENVELOPES = {
    "log": lambda messages: [{"messages": messages}],
    "lines": lambda messages: messages,
    "langfuse": _each(lambda n, request, response: observation(n, input={"contents": request}, output=response)),
    "spans": _each(lambda n, request, response: span(n, gen_ai(request, response))),
    "jaeger": _jaeger,
    "langsmith": _each(
        lambda n, request, response: run(n, inputs={"messages": [request]}, outputs={"output": response})
    ),
    "openinference": _each(
        lambda n, request, response: span(
            n, {"openinference.span.kind": "LLM", "input.value": {"messages": request}, "output.value": response}
        )
    ),
}


def claude(number, message, **fields):
    return {"type": message["role"], "sessionId": TRACE, "uuid": f"u{number}", "message": message, **fields}


def codex(payload, kind="response_item"):
    return {"type": kind, "payload": payload}


def log_record(number, event, body):
    return {"traceId": TRACE, "spanId": f"s{number}", "timeUnixNano": number, "eventName": event, "body": body}


INSPECT_SAMPLE = {
    "id": 7,
    "epoch": 1,
    "target": "gold",
    "messages": [
        {"role": "user", "content": "attachment://a1"},
        {"role": "assistant", "tool_calls": [{"id": "c", "function": "sky", "arguments": AT}]},
        {"role": "tool", "tool_call_id": "c", "function": "sky", "content": "sun"},
        REPLY,
    ],
    "attachments": {"a1": ASK},
    "scores": {"match": {"value": "P", "explanation": "gold"}},
}
_GEMINI = DIALECTS["gemini"]
_OPENHANDS = [
    {"id": 0, "source": "user", "action": "message", "args": {"content": ASK}},
    {"id": 1, "source": "user", "action": "recall", "args": {}},
    {"id": 2, "source": "environment", "observation": "recall", "cause": 1, "content": "Added context"},
    {"id": 3, "source": "agent", "action": "sky", "args": AT | {"thought": "Look."}},
    {"id": 4, "source": "agent", "observation": "sky", "cause": 3, "content": "sun"},
    {"id": 5, "source": "agent", "action": "message", "args": {"content": ANSWER}},
]

LOGS = {
    "claude code": [
        {"type": "summary", "leafUuid": "u3"},
        claude(9, {"role": "user", "content": "Caveat"}, isMeta=True),
        *(claude(n, message) for n, message in enumerate(DIALECTS["anthropic"][:2])),
        {"type": "of-a-later-release"},
        *(claude(n, message) for n, message in enumerate(DIALECTS["anthropic"][1:], 1)),
    ],
    "codex": [
        codex({"id": TRACE}, "session_meta"),
        codex({"role": "user", "content": "<environment_context>/srv</environment_context>"}),
        codex({"type": "user_message", "message": ASK}, "event_msg"),
        *map(codex, DIALECTS["responses"]),
    ],
    "early codex": [
        {"id": TRACE, "timestamp": 1, "instructions": None},
        *(line for item in DIALECTS["responses"] for line in ({"record_type": "state"}, item)),
    ],
    "openhands": [_OPENHANDS],
    "openhands evaluation": [{"instance_id": "t", "history": _OPENHANDS, "report": {"resolved": True}}],
    "openhands sdk": [
        {"kind": "MessageEvent", "source": "user", "llm_message": USER},
        {"kind": "ActionEvent", "source": "agent", "tool_call_id": "c", "tool_call": CALL},
        {"kind": "ObservationEvent", "source": "environment", "tool_call_id": "c", "observation": {"content": "sun"}},
        {"kind": "MessageEvent", "source": "agent", "llm_message": REPLY},
    ],
    "swe-agent": [
        {
            "trajectory": [],
            "history": [
                {"role": "user", "content": "An example.", "is_demo": True},
                *(USER, CALLING, {"role": "tool", "tool_call_ids": ["c"], "content": "sun"}, REPLY),
            ],
        }
    ],
    "inspect": [{"eval": {"task": "weather"}, "samples": [INSPECT_SAMPLE]}],
    "sharegpt": [{"conversations": DIALECTS["sharegpt"]}],
    "gemini request": [{"request": {"contents": _GEMINI[:3]}, "response": {"candidates": [{"content": _GEMINI[3]}]}}],
    "vercel ui": [
        [
            USER,
            said("assistant", {"type": "tool-sky", "toolCallId": "c", "input": AT, "output": "sun"}, key="parts"),
            REPLY,
        ]
    ],
    "atif in text": [
        {
            "schema_version": "ATIF-v1.7",
            "steps": [
                {"source": "user", "message": ASK},
                {
                    "source": "agent",
                    "message": 'Action: sky\nAction Input: {"at": 1}',
                    "observation": {"results": [{"content": "sun"}]},
                },
                {"source": "agent", "message": ANSWER},
            ],
        }
    ],
    "log records": [
        {"resourceSpans": [{"scopeSpans": [{"spans": [span(n, {"gen_ai.operation.name": "chat"}) for n in (1, 2)]}]}]},
        {
            "resourceLogs": [
                {
                    "scopeLogs": [
                        {
                            "logRecords": [
                                log_record(1, "gen_ai.user.message", {"content": ASK}),
                                log_record(1, "gen_ai.choice", {"index": 0, "message": {"tool_calls": [CALL]}}),
                                log_record(2, "gen_ai.tool.message", {"id": "c", "content": "sun"}),
                                log_record(2, "gen_ai.choice", {"message": {"content": ANSWER}}),
                            ]
                        }
                    ]
                }
            ]
        },
    ],
    "adk": [
        span(
            1,
            {
                "gcp.vertex.agent.llm_request": {"contents": _GEMINI[:1]},
                "gcp.vertex.agent.llm_response": {"content": _GEMINI[1]},
            },
        ),
        span(
            2,
            {"gen_ai.tool.name": "sky", "gcp.vertex.agent.tool_call_args": AT, "gcp.vertex.agent.tool_response": "{}"},
        ),
        span(
            3,
            {
                "gcp.vertex.agent.llm_request": {"contents": _GEMINI[:3]},
                "gcp.vertex.agent.llm_response": {"content": _GEMINI[3]},
            },
        ),
    ],
    "agent span only": [
        span(1, {"openinference.span.kind": "AGENT", "input.value": ASK, "output.value": ANSWER}, end_time=9),
        span(2, {"openinference.span.kind": "TOOL", "tool.name": "sky", "input.value": AT, "output.value": "sun"}),
    ],
    "one reply recorded twice": [
        *(
            observation(n, input={"prompt": ASK}, output=[{"toolCallId": "c", "toolName": "sky", "input": AT}])
            for n in (1, 2)
        ),
        observation(3, "TOOL", name="running tool: sky", input=AT, output="sun"),
        observation(4, output=ANSWER),
    ],
    "result in the reply's own text": [
        observation(1, input=f"system: Be brief.\nuser: {ASK}"),
        observation(
            2,
            input=[USER, said("assistant", 'Function Name: sky\nFunction Input: {"at": 1}\nFunction Output: sun')],
            output=ANSWER,
        ),
    ],
    "langsmith updates": [
        run(1, inputs={"messages": [[USER]]}),
        {
            "id": "r1",
            "dotted_order": f"1Z{TRACE}",
            "outputs": {"generations": [[{"message": DIALECTS["langchain"][1]}]]},
        },
        run(
            2,
            "chain",
            parent_run_id="r0",
            child_runs=[run(3, "tool", name="sky", inputs=AT, outputs={"output": "sun"})],
        ),
        run(4, outputs={"choices": [{"message": REPLY}]}),
    ],
}
