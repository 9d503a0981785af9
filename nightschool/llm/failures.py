"""Whose fault a failed call is, which decides what happens next."""

import re
from collections.abc import Mapping

from nightschool.errors import RunFailed

MAX_WAIT_SECONDS = 60


class ModelDown(RunFailed):
    """No call will succeed until a person acts. It ends the night."""


class CallFailed(Exception):
    """One call was lost to infrastructure. It costs an episode, and is never a failure of the task."""

    def __init__(self, message: str, status: int = 502) -> None:
        super().__init__(message)
        self.status_code = status


class AgentOverran(CallFailed):
    """The agent's own history filled the context or tripped a content filter. The task has failed."""


def status_of(error: Exception) -> int:
    status = getattr(error, "status_code", None)
    return status if isinstance(status, int) else 502


def is_transient(error: Exception) -> bool:
    if is_overrun(error):  # Some servers report it as their own error.
        return False
    return status_of(error) in (408, 409, 425, 429) or not 400 <= status_of(error) < 500


def is_pushback(error: Exception) -> bool:
    """Whether the provider wants fewer calls. litellm reports Anthropic's 529 as a 500 that says "overloaded"."""
    return status_of(error) in (429, 503, 529) or "overloaded" in str(error).lower()


def is_overrun(error: Exception) -> bool:
    overruns = ("ContextWindowExceededError", "ContentPolicyViolationError")
    return type(error).__name__ in overruns or "exceeds the available context" in str(error)


def fix_for(error: Exception) -> str | None:
    """What a person must do, if no retry can help."""
    text = str(error).lower()
    if status_of(error) in (401, 403) or re.search(
        r"api_key client option|missing credentials|missing .*api key", text
    ):
        return "The API key is wrong or missing. Export the provider's key, or name its variable in api_key_env."
    if status_of(error) == 402 or "insufficient_quota" in text:
        return "The account has no credit left."
    if status_of(error) == 404:
        return "Check `model` and `api_base`."
    return None


def wait_before_retry(error: Exception, attempt: int) -> float:
    response = getattr(error, "response", None)
    for headers in (getattr(error, "litellm_response_headers", None), getattr(response, "headers", None)):
        asked = headers.get("retry-after", "") if isinstance(headers, Mapping) else ""
        if re.fullmatch(r"\d+(\.\d+)?", str(asked)):
            return min(float(asked), MAX_WAIT_SECONDS)
    # A rate limit clears more slowly than a dropped connection.
    return float((1 if status_of(error) == 429 else 0.2) * 2**attempt)
