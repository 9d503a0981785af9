"""The figures of the sealed test. docs/evaluation.md defines each."""

from pydantic import Field

from nightschool.frozen import Frozen


class Difference(Frozen):
    """One arm's scores minus another's, task by task."""

    gain: float
    interval: tuple[float, float]


class Band(Difference):
    """The gain over no memory on the tasks of some lengths, counted in goals."""

    shortest: int
    longest: int
    tasks: int


class Arm(Difference):
    """One arm's figures. Its own gain is over no memory."""

    version: str
    same_as: str | None = None
    """The identical arm whose episodes it shares."""
    tasks: int
    mean: float
    versus: dict[str, Difference] = Field(default_factory=dict)
    """Its gain over `active`, and for `adapt` also over `retry`."""
    normalised_gain: float | None = None
    """None when no memory leaves nothing to gain."""
    pass_k: dict[int, float] = Field(default_factory=dict)
    tokens: float
    """A trial's mean, over all of its attempts."""
    tokens_per_success: float | None = None
    by_length: tuple[Band, ...] = ()
    worse: tuple[str, ...]
    """The tasks that score lower than with no memory."""


class Storage(Frozen):
    tokens: int
    skills: int
    duplicates: int


class Extraction(Frozen):
    gated: int
    admitted: int
    applied: int


class Retrieval(Frozen):
    deliveries: int
    needs: int
    met: int
    """The needs that were met, which are also the deliveries that were needed."""


class Maintenance(Frozen):
    stale: tuple[str, ...]


class Stages(Frozen):
    storage: Storage
    extraction: Extraction
    retrieval: Retrieval
    maintenance: Maintenance


class Evaluation(Frozen):
    model: str
    transfer: bool
    """Whether the model or its endpoint was another than the workspace's own."""
    trials: int
    attempts: int
    stages: Stages
