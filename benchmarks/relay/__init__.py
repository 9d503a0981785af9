"""An OpenAI-compatible endpoint for a strong model that has a shell, and no endpoint of its own."""

from typing import Any

from pydantic import ValidationError

from nightschool.config import Config, JudgeConfig, MetaConfig, ModelConfig
from nightschool.errors import BadInput
from nightschool.frozen import explain

RELAY = "openai/relay"
LABELS = {f"x-relay-{name}": f"{{{name}}}" for name in ("episode", "task", "split", "version")}
"""The headers that tell the relay whose request it has."""
HOURS = 6
"""How long a request may wait for its answerer."""
USERS_A_SEAT = 15
"""Every agent waits while an answerer writes the next message of all its simulated users."""


def through_relay(url: str) -> MetaConfig:
    """The settings for a strong model behind a relay, which may be slow to answer."""
    try:
        return MetaConfig(model=RELAY, api_base=url, timeout=3600 * HOURS, context_tokens=200_000)
    except ValidationError as error:
        raise BadInput(f"--relay: {explain(error)}.") from None


def judge_through_relay(url: str, concurrency: int) -> JudgeConfig:
    return JudgeConfig(**_address(url), concurrency=concurrency)


def relayed(config: Config, url: str, arm: str) -> Config:
    """The workspace's settings, with each of its models that is named `openai/relay` given its own answerers."""

    def seated(model: ModelConfig | None, role: str, **headers: str) -> Any:
        if model is None or model.model != RELAY:
            return model
        headers = {f"x-relay-{key}": value for key, value in {"arm": arm, "role": role, **headers}.items()}
        return model.but(**_address(url), headers=(LABELS if role != "meta" else {}) | headers | model.headers)

    agent = config.require_agent()
    calls = str(min(agent.environment_timeout, 120) + 30)
    # Outside a conversation, the side model is seldom asked twice, and its answerer should not sit idle.
    follows = "episode" if agent.conversation else "nothing"
    any_task = {"task": "{episode}"}  # A user or a side model sees nothing of how a task is solved.
    options = {  # An environment may have models of its own, such as a simulated user.
        name: seated(
            ModelConfig(**value), name, follows=follows, calls=calls, episodes=str(USERS_A_SEAT), **any_task
        ).model_dump(exclude_defaults=True)
        for name, value in config.options.items()
        if isinstance(value, dict) and value.get("model") == RELAY
    }
    side = agent.side
    if agent.model == RELAY:
        side = side or ModelConfig(model=RELAY, concurrency=agent.concurrency)
    # The meta model's calls run training episodes. Unless the relay sees those, it cannot tell how long they take.
    waits = {"follows": "training", "calls": calls} if agent.model == RELAY else {}
    return config.but(
        options=config.options | options,
        agent=seated(agent, "agent", follows="episode", calls=calls).but(
            side=seated(side, "side", follows=follows, **any_task)
        ),
        meta=seated(config.meta, "meta", episodes="1", **waits),
    )


def _address(url: str) -> dict[str, Any]:
    return through_relay(url).model_dump(include={"model", "api_base", "timeout"})
