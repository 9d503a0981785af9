"""Whose fault a failed call is, which decides what happens next."""

import re
from collections.abc import Mapping
from typing import Any

from nightschool.errors import RunFailed

MAX_WAIT_SECONDS = 60
MAX_OWN_WAIT_SECONDS = 15

_OVERRUNS = re.compile(r"exceeds the available context|context_length_exceeded|prompt is too long")
_MALFORMED_CALLS = re.compile(r"(?i)malformed_function_call|tool_use_failed|(parsing|parse) tool call")
"""How Gemini, Groq, Ollama and llama.cpp report a call that the model wrote badly."""


class ModelDown(RunFailed):
    """No call will succeed until a person acts. It ends the night."""


class CallFailed(Exception):
    """One call was lost to infrastructure. It costs an episode, and is never a failure of the task."""

    def __init__(self, message: str, status: int = 502) -> None:
        super().__init__(message)
        self.status_code = status


class AgentOverran(CallFailed):
    """The agent's own history filled the context or tripped a content filter, or its call was malformed.

    The task has failed.
    """


def status_of(error: Exception) -> int:
    status = getattr(error, "status_code", None)
    return status if isinstance(status, int) else 502


def is_transient(error: Exception) -> bool:
    if isinstance(error, AgentOverran) or is_overrun(error):  # Some servers report it as their own error.
        return False
    return status_of(error) in (408, 409, 425, 429) or not 400 <= status_of(error) < 500


def is_pushback(error: Exception) -> bool:
    """Whether the provider wants fewer calls. litellm reports Anthropic's 529 as a 500 that says "overloaded"."""
    return status_of(error) in (429, 503, 529) or "overloaded" in str(error).lower()


def is_timeout(error: Exception) -> bool:
    return isinstance(error, TimeoutError) or type(error).__name__ == "Timeout"


def wants_responses_api(refusal: str) -> bool:
    """Some of OpenAI's models take tools, or any request, only through the Responses API, and say so."""
    return "v1/responses" in refusal


def is_overrun(error: Exception) -> bool:
    overruns = ("ContextWindowExceededError", "ContentPolicyViolationError")
    said = _said(error)
    return type(error).__name__ in overruns or bool(_OVERRUNS.search(said) or _MALFORMED_CALLS.search(said))


def check_finish(completion: Mapping[str, Any]) -> None:
    """Raises if a response that came with status 200 holds no reply."""
    choice = (completion.get("choices") or [{}])[0]
    native = (choice.get("provider_specific_fields") or {}).get("native_finish_reason")
    reason, message = str(native or choice.get("finish_reason")), choice.get("message") or {}
    is_empty = not (message.get("content") or message.get("tool_calls"))
    if is_empty and (choice.get("finish_reason") == "content_filter" or _MALFORMED_CALLS.search(reason)):
        raise AgentOverran(f"the reply was empty, with the finish reason {reason}", 400)
    if not message or reason.lower() == "error":
        raise CallFailed("the provider failed in the middle of its reply" if message else "the reply had no choices")


def _said(error: BaseException | None) -> str:
    """litellm drops the provider's error code from its message, but the error that it caught still has it."""
    texts: list[str] = []
    while error is not None and len(texts) < 5:
        texts.append(f"{error} {getattr(error, 'body', '')}")
        error = error.__cause__ or error.__context__
    return " ".join(texts)


def fix_for(error: Exception) -> str | None:
    """What a person must do, if no retry can help."""
    text = _said(error).lower()
    if status_of(error) in (401, 403) or re.search(
        r"api_key client option|missing credentials|missing .*api key", text
    ):
        return "The API key is wrong or missing. Export the provider's key, or name its variable in api_key_env."
    if status_of(error) == 402 or "insufficient_quota" in text or "credit balance is too low" in text:
        return "The account has no credit left."
    if status_of(error) == 404:
        return "Check `model` and `api_base`."
    return None


def wait_before_retry(error: Exception, attempt: int) -> float:
    response = getattr(error, "response", None)
    for headers in (getattr(error, "litellm_response_headers", None), getattr(response, "headers", None)):
        for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
            asked = headers.get(name, "") if isinstance(headers, Mapping) else ""
            if re.fullmatch(r"\d+(\.\d+)?", str(asked)):
                return min(float(asked) * unit, MAX_WAIT_SECONDS)
    if delay := re.search(r"retryDelay\W+(\d+(?:\.\d+)?)s", _said(error)):  # Gemini asks in the body.
        return min(float(delay[1]), MAX_WAIT_SECONDS)
    # A rate limit clears more slowly than a dropped connection.
    return float(min((1 if status_of(error) == 429 else 0.2) * 2**attempt, MAX_OWN_WAIT_SECONDS))
