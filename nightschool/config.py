"""`nightschool.toml`. Secrets are never in it: they come from the environment."""

import difflib
import os
import re
import tomllib
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast, get_args
from urllib.parse import quote, urlsplit
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, Field, StringConstraints, ValidationError, model_validator

from nightschool.errors import BadInput
from nightschool.files import read_text, with_plain_spaces
from nightschool.frozen import Frozen, optional
from nightschool.traces.conventions import Conventions, Pattern

CONFIG_FILE = "nightschool.toml"
TOLERANCE = 10.0
VARIABLE = re.compile(r"\$\{(\w+)\}")


def _http(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must be a URL that starts with http:// or https://")
    return url


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError('must be an IANA time zone, such as "Europe/Paris"') from None
    return name


def _cron(expression: str) -> str:
    from cronsim import CronSim, CronSimError

    try:
        CronSim(expression, datetime.now())
    except CronSimError as error:
        raise ValueError(f'must be a cron line such as "0 2 * * *" ({error})') from None
    return expression


def _cluster(where: Any) -> Any:
    if type(where) is int and 1 <= where <= 256:
        return where
    if isinstance(where, str) and re.fullmatch(r"(\w+://)?\S+:\d+", where):
        return where
    raise ValueError('must be a count of local workers from 1 to 256, or an address such as "tcp://scheduler:8786"')


Placement = Literal["auto", "last", "joined", "kept"]
Url = Annotated[str, AfterValidator(_http)]


class ModelConfig(Frozen):
    model: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    """Any litellm name, a local model such as `local/smollm3-3b`, or the path of a GGUF file."""
    api_base: Url | None = None
    api_key_env: str | None = Field(default=None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    """The name of the variable that holds the key, if it is not the provider's usual one."""
    temperature: float | None = Field(default=None, ge=0, le=2)
    """By default the provider's own, and 0 for a local model."""
    max_tokens: int | None = Field(default=None, gt=0)
    timeout: float = Field(default=120, gt=0, allow_inf_nan=False)
    """Seconds for one call. A local model gets 900 unless this is set."""
    tool_calls: Literal["native", "schema", "grammar"] | None = None
    """By default `native`, and `grammar` for a local model other than `local/smollm3-3b`."""
    input_usd_per_million: float | None = Field(default=None, ge=0)
    output_usd_per_million: float | None = Field(default=None, ge=0)
    cached_usd_per_million: float | None = optional(None, ge=0)
    """For input that the provider reads from its cache. By default the price of any other input."""
    params: dict[str, Any] = optional({})
    """More settings for each request, such as `reasoning_effort`."""
    headers: dict[str, str] = optional({})
    """More HTTP headers. `${NAME}` in a value stands for that environment variable."""
    concurrency: int | None = Field(default=None, ge=1, le=256)
    """Episodes at once. By default 8, and 1 for a local model."""

    @model_validator(mode="after")
    def _both_prices(self) -> Self:
        if (self.input_usd_per_million is None) != (self.output_usd_per_million is None):
            raise ValueError("set both input_usd_per_million and output_usd_per_million, or neither")
        return self

    def secrets(self) -> list[str | None]:
        """The variables whose values must never be stored."""
        return [self.api_key_env, *(name for text in self.headers.values() for name in VARIABLE.findall(text))]


class AgentConfig(ModelConfig):
    max_steps: int = Field(default=30, ge=1)
    """Model replies in one episode, held ones included."""
    conversation: bool = False
    """Whether text goes to a user who answers. If not, any text is an attempt to stop."""
    environment_timeout: float = Field(default=60, gt=0)
    """Seconds for one call to the environment."""
    placement: Placement = optional("auto")
    """Where memory's note goes in a request."""
    keep_model: bool = optional(False)
    """Whether the proxy leaves the model that a request names, in place of setting `model`."""
    calls_in_text: bool = optional(False)
    """Whether the proxy reads calls out of the text of every reply to a request without tools."""
    side: ModelConfig | None = None
    """The model that keeps the ledger and writes reminders, where memory asks for one. By default the agent's own."""


class MetaConfig(ModelConfig):
    context_tokens: int = Field(default=100_000, ge=4_000)
    """Old results are left out so that a request fits this. The investigator's prompt and tools take about 10,000."""
    max_steps: int = Field(default=40, ge=2)
    """The model's replies in one night's investigation."""
    max_episodes: int = Field(default=80, ge=0)
    """The training episodes in which it may try its drafts."""
    max_usd: float | None = Field(default=None, gt=0)
    """The dollars that its replies and those episodes may cost."""


class JudgeConfig(ModelConfig):
    rubric: str = ""
    """A text file in the workspace that says what a good episode is."""
    max_episodes: int = Field(default=500, ge=0)
    """The stored episodes that it may score in 24 hours."""
    max_usd: float | None = Field(default=None, gt=0)
    """The dollars that those may cost."""


class CommandConfig(Frozen):
    run: tuple[str, ...] = Field(min_length=1)
    """The program and its arguments. No shell is involved."""
    tasks: str
    """A JSONL or CSV file, or a folder of Harbor tasks."""
    sandboxed: bool = False
    """Your statement that the agent's writes reach nothing real."""
    timeout: float = Field(default=300, gt=0)
    """Seconds for one task."""


class CodingConfig(Frozen):
    client: Literal["claude-code", "codex"]
    tasks: str
    """A folder of Harbor tasks, or a file of tasks to do in `repository`."""
    repository: str = "."
    test: tuple[str, ...] = ()
    """The command that passes or fails a task in the repository, unless the task has a `test` of its own."""
    setup: tuple[str, ...] = ()
    """Run in each copy before the agent."""
    program: tuple[str, ...] = ()
    """The client's executable and any first arguments. By default `claude` or `codex`."""
    wrapper: tuple[str, ...] = ()
    """Put before each of those commands, to confine it. `{folder}` stands for the episode's folder."""
    sandboxed: bool = False
    """Your statement that the agent's commands reach nothing real."""
    timeout: float = Field(default=900, gt=0)
    """Seconds for each of those commands."""


class GateConfig(Frozen):
    plan: Literal["sequential", "single", "explore"] = "sequential"
    candidates: int = Field(default=3, ge=1, le=3)
    """Patches gated in one night."""
    probes: int = Field(default=24, ge=4, le=200)
    """The most rewordings and neighbours that are written to challenge one series."""
    tolerance: float = Field(default=TOLERANCE, gt=0, le=50)
    """The largest loss, in points, that a `saving` or a `no-loss` may leave open."""
    rotate: bool = False
    """For a small set of tasks: training and held-out tasks change places each night, so that all of them teach."""


class BudgetConfig(Frozen):
    max_usd: float | None = Field(default=None, gt=0)
    max_episodes: int = Field(default=2000, ge=1)
    max_minutes: float | None = Field(default=None, gt=0)
    upkeep_share: float = optional(0.1, ge=0, le=1)
    """The part of these limits for testing the active memory while the agent is unchanged. 0 turns upkeep off."""


class ScheduleConfig(Frozen):
    cron: Annotated[str, AfterValidator(_cron)] = "0 2 * * *"
    timezone: Annotated[str, AfterValidator(_zone)] = "UTC"


class ApprovalConfig(Frozen):
    auto: bool = False
    """Apply a passed patch with no person's approval."""
    webhook: Url | None = None
    """Told of a pending patch or a failed night."""
    webhook_env: str | None = None
    """The variable that holds the webhook's URL, for one that is a secret."""


class MemoryConfig(Frozen):
    max_tokens: int = Field(default=1000, ge=1)
    """The most that memory may add to one request."""
    pinned: tuple[Annotated[str, Field(pattern=r"^(skills|working_memory|retrieval|checkers)(/.+)?$")], ...] = ()
    """Entries that no patch may change: `component/name`, a glob, or a whole component."""
    trusted_tools: tuple[str, ...] = ()
    """Tools whose results only you can write, such as a search of your handbook. A patch may repeat what they say."""


class TracesConfig(Frozen):
    folders: tuple[str, ...] = ()
    """Imported at the start of each night."""
    redact: tuple[Pattern, ...] = ()
    """Removed from every trace, besides keys and tokens."""
    scorer: str | None = None
    """`module:function`, which scores an imported trace."""
    score_name: str | None = None
    """The Langfuse score to use."""


class ProductionConfig(Frozen):
    state: Annotated[str, Field(pattern=r"^((rediss?|valkeys?|unix)://|\$\{)")] | None = None
    """A Valkey or Redis server, through which several proxies share their open episodes."""
    exchange: Annotated[str, Field(min_length=1)] | None = None
    """An fsspec URL, through which production gets the memory and hands in its traces."""


class Config(Frozen):
    environment: str | None = None
    """`module:factory`, a bundled environment's name, `command`, `coding`, `recorded` or `corrections`."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for the environment's factory."""
    dask: Annotated[Any, AfterValidator(_cluster)] = None
    """A Dask scheduler's address, or a count of local workers."""
    agent: AgentConfig | None = None
    meta: MetaConfig | None = None
    judge: JudgeConfig | None = optional(None)
    command: CommandConfig | None = None
    coding: CodingConfig | None = optional(None)
    tools: Conventions = Field(default_factory=Conventions)
    gate: GateConfig = Field(default_factory=GateConfig)
    budget: BudgetConfig = Field(default_factory=BudgetConfig)
    schedule: ScheduleConfig = Field(default_factory=ScheduleConfig)
    approval: ApprovalConfig = Field(default_factory=ApprovalConfig)
    memory: MemoryConfig = Field(default_factory=MemoryConfig)
    traces: TracesConfig = Field(default_factory=TracesConfig)
    production: ProductionConfig = Field(default_factory=ProductionConfig)

    @property
    def runs_on_logs(self) -> bool:
        """Whether the tasks come from stored episodes, and the judge scores them."""
        return self.environment in ("recorded", "corrections")

    def require_agent(self) -> AgentConfig:
        if self.agent is None:
            raise BadInput(f'{CONFIG_FILE}: agent.model is missing. Add [agent] with model = "provider/name".')
        return self.agent


_TABLES = [name for name in Config.model_fields if name not in ("environment", "options", "dask")]
_FORMS = {
    "api_key_env": 'the name of a variable, such as "MY_API_KEY", and not the key itself',
    "state": 'a URL such as "redis://valkey:6379"',
    "pinned": 'a component or component/name, such as "checkers" or "skills/refund-*"',
}


def expanded(text: str, key: str) -> str:
    """With each `${NAME}` replaced by that environment variable. `key` is the setting to name in an error."""

    def value(variable: re.Match[str]) -> str:
        if not os.environ.get(variable[1]):
            raise BadInput(f"{key} names {variable[1]}, which is not set. Export it.")
        is_password = "://" in text[: variable.start()] and "@" in text[variable.end() :]
        return quote(os.environ[variable[1]], safe="") if is_password else os.environ[variable[1]]

    return VARIABLE.sub(value, text)


def model_name(model: str) -> str:
    """Without its provider, which a user's own loop often leaves out."""
    return model.rpartition("/")[2].casefold()


def load_config(path: Path) -> Config:
    try:
        return Config.model_validate(tomllib.loads(with_plain_spaces(read_text(path))))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{path} is not valid TOML: {error}. Correct that line.") from None
    except ValidationError as error:
        problems = (_problem(item["loc"], item["type"], item["msg"]) for item in error.errors())
        raise BadInput("\n".join(f"{path}: {problem}" for problem in problems)) from None


def _problem(location: tuple[int | str, ...], kind: str, message: str) -> str:
    key = ".".join(map(str, location))
    if kind == "missing":
        return f"{key} is missing. Add it."
    if kind in ("model_type", "dict_type"):
        return f"{key} must be a table. Write [{key}] on a line, and its settings below."
    if kind == "string_pattern_mismatch":
        return f"{key} must be {next(_FORMS[str(name)] for name in location if name in _FORMS)}."
    if kind != "extra_forbidden":
        return f"{key}: {message.removeprefix('Value error, ').replace('tuple', 'list')}."
    if location[-1] == "api_key":
        return f"{key}: keys do not belong in this file. Export the key, and name its variable in api_key_env."
    if location[-1] in Config.model_fields:
        return f"{key} is not a setting. Move {location[-1]} above the first [table]."
    homes = [f"[{name}]" for name in sorted(_TABLES) if location[-1] in _table((name,)).model_fields]
    if homes:
        return f"{key} is not a setting. Move {location[-1]} under {' or '.join(homes)}."
    known = list(_table(location[:-1]).model_fields)
    close = difflib.get_close_matches(str(location[-1]).lower(), known, n=1)
    return f"{key} is not a setting. " + (f"Did you mean {close[0]}?" if close else f"Use: {', '.join(known)}.")


def _table(location: tuple[int | str, ...]) -> type[BaseModel]:
    table: Any = Config
    for name in location:
        annotation = table.model_fields[name].annotation
        table = (get_args(annotation) or (annotation,))[0]
    return cast(type[BaseModel], table)
