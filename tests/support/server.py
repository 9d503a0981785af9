"""A scripted OpenAI-compatible server on loopback. It tests plumbing, and says nothing of any real model."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Raw:
    """A response sent as it is, where a script would return a message."""

    status: int
    body: str = '{"error": {"message": "scripted failure"}}'
    headers: dict = field(default_factory=dict)


def say(text):
    return {"role": "assistant", "content": text}


def call(name, id="call_1", **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"role": "assistant", "content": None, "tool_calls": [{"id": id, "type": "function", "function": function}]}


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        pass  # Tests kill clients in the middle of a request.


class ScriptedServer:
    """`script` maps a request's body to a message or a `Raw`. `paths`, `requests` and `headers` keep what arrived."""

    def __init__(self, script):
        self.script, self.requests, self.headers = script, [], []
        self.paths = []
        owner = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
                owner.paths.append(self.path)
                owner.requests.append(body)
                owner.headers.append(dict(self.headers))
                answer = owner.script(body)
                raw = answer if isinstance(answer, Raw) else Raw(200, json.dumps(completion(body, answer)))
                self.send_response(raw.status)
                length = len(raw.body.encode())
                for name, value in {
                    "Content-Type": "application/json",
                    "Content-Length": length,
                    **raw.headers,
                }.items():
                    self.send_header(name, str(value))
                self.end_headers()
                with suppress(OSError):
                    self.wfile.write(raw.body.encode())

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = _Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def completion(request, message):
    tokens_in, tokens_out = len(json.dumps(request["messages"])) // 4, len(json.dumps(message)) // 4
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if message.get("tool_calls") else "stop"}
    usage = {"prompt_tokens": tokens_in, "completion_tokens": tokens_out, "total_tokens": tokens_in + tokens_out}
    return {
        "id": "scripted",
        "object": "chat.completion",
        "created": 0,
        "model": request.get("model"),
        "choices": [choice],
        "usage": usage,
    }
