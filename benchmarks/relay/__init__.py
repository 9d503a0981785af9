"""An OpenAI-compatible endpoint whose answers come from files, for a strong model that has no endpoint of its own."""

from pydantic import ValidationError

from nightschool.config import JudgeConfig, MetaConfig
from nightschool.errors import BadInput
from nightschool.frozen import explain


def through_relay(url: str) -> MetaConfig:
    """The settings for a strong model behind a relay, which may be slow to answer."""
    try:
        return MetaConfig(model="openai/relay", api_base=url, timeout=3600, context_tokens=200_000)
    except ValidationError as error:
        raise BadInput(f"--relay: {explain(error)}.") from None


def judge_through_relay(url: str, concurrency: int) -> JudgeConfig:
    settings = through_relay(url).model_dump(include={"model", "api_base", "timeout"})
    return JudgeConfig(**settings, concurrency=concurrency)
