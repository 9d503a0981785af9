"""Surveys read all of the evidence, passing runs too, for patterns that no single cluster shows."""

from collections.abc import Callable

from nightschool.meta.evidence import Evidence
from nightschool.meta.surveys import links, reminders, runbooks
from nightschool.meta.surveys.finding import Finding

SURVEYS: tuple[Callable[[Evidence], Finding | None], ...] = (runbooks.survey, links.survey, reminders.survey)
