"""The investigator in a night: it reads, writes drafts, tries them at the bench, and submits those that help."""

from collections.abc import Sequence
from dataclasses import dataclass

from nightschool.config import MetaConfig
from nightschool.frozen import Described
from nightschool.meta.agent import Draft
from nightschool.meta.bench import Bench, Setting
from nightschool.meta.clusters import Cluster
from nightschool.meta.investigator import actions
from nightschool.meta.investigator.casebook import Casebook
from nightschool.meta.investigator.documents import as_json, change_document
from nightschool.meta.investigator.drafts import Drafts
from nightschool.meta.investigator.loop import Converse, ToolLoop
from nightschool.meta.investigator.previews import Previews
from nightschool.meta.investigator.submissions import Submissions
from nightschool.meta.investigator.surveys import Surveys
from nightschool.meta.investigator.trials import Trials
from nightschool.meta.screen import Screen, Screened


@dataclass(frozen=True)
class Investigation:
    drafts: tuple[Draft, ...]
    account: tuple[str, ...]
    """What was read, tried and dropped, for a person."""
    lesson: str = ""


class Investigator(ToolLoop):
    def __init__(
        self,
        config: MetaConfig,
        converse: Converse,
        screen: Screen,
        clusters: Sequence[Cluster],
        bench: Bench,
        setting: Setting,
    ) -> None:
        self._prompts = ["investigate", "patches", *(["moments"] if screen.evidence.of_moments else [])]
        offered = {"look": bench.can_look} | dict.fromkeys(("survey", "write_probes"), not screen.evidence.of_moments)
        tools = {name: action for name, action in actions.PATCHING.items() if offered.get(name, True)}
        super().__init__(config, converse, Casebook(screen.evidence, clusters, config.context_tokens, bench), tools)
        self._pinned, self._setting = screen.pinned, setting
        self._drafts = Drafts(screen, self._casebook, config.model, setting.room_for_skills)
        self._trials = Trials(screen.evidence, self._casebook, bench, setting.episodes)
        self._previews = Previews(screen.evidence.replayer, self._casebook, self._trials, bench.ask_aside)
        self._submitted = Submissions(screen, self._trials, converse, config.model, setting.gate_only_rules_out_a_loss)
        self._surveys = Surveys(screen.evidence, self._casebook, converse, config.context_tokens)
        self._notes: list[str] = []
        self._lesson = ""

    async def investigate(self, ideas: Sequence[Draft] = ()) -> Investigation:
        """`ideas` are the patches that the rules would try first."""
        more = {"pinned": self._pinned, "rules_would_try": [change_document(idea.patch) for idea in ideas]}
        limit = await self._run(self._prompts, self._setting._asdict() | self._casebook.overview() | more)
        if limit and not self._submitted.drafts:
            await self._cut_short(limit)
        fates = (
            f"{self._trials.record(draft)}. It was {'submitted' if name in self._submitted.drafts else 'dropped'}."
            for name, draft in self._drafts.written.items()
        )
        account = (self._casebook.account(), *fates, *dict.fromkeys([*self._submitted.notes, *self._notes]))
        return Investigation(
            tuple(own._replace(investigation=account) for own in self._submitted.drafts.values()), account, self._lesson
        )

    async def _act(self, action: Described) -> str:
        try:
            return await self._done(action)
        except Screened as error:
            self._notes.append(f"The screens refused a draft: {error}.")
            raise

    async def _done(self, action: Described) -> str:
        named = self._drafts.named
        match action:
            case actions.Survey():
                limit = self._config.max_usd
                return await self._surveys.notes(action.groups, limit and limit - self._spent())
            case actions.LookInto():
                return await self._trials.look(action)
            case actions.WriteDraft():
                return as_json(self._drafts.write(action, self._trials.seen))
            case actions.ReadDraft():
                return self._casebook.paged(change_document(named(action.draft).change), action.page)
            case actions.WriteProbes():
                return as_json(self._trials.add_probes(action.probes))
            case actions.Preview():
                return await self._previews.show(named(action.draft).memory, action)
            case actions.TryDraft():
                return "\n".join(map(as_json, await self._trials.run(named(action.draft), action.tasks)))
            case actions.Submit():
                self._submitted.require_trials(named(action.draft))
                await self._submitted.add(named(action.draft), action.claim, action.reasoning)
                self._lesson = action.lesson or self._lesson
                if action.go_on and len(self._submitted.drafts) < self._setting.series_allowed:
                    return "It is submitted. Write the next series against today's memory, or give up."
            case actions.GiveUp():
                self._notes.append(f"It {'ended' if self._submitted.drafts else 'gave up'}: {action.reasoning}")
                self._lesson = action.lesson or self._lesson
        self._over = True
        return "The investigation is over."

    def _left(self, steps: int) -> str:
        return f"You have {steps} replies and {self._trials.episodes_left} episodes left."

    def _spent(self) -> float:
        return self._usd + self._trials.usd + self._previews.usd + self._surveys.usd + self._submitted.usd

    async def _cut_short(self, limit: str) -> None:
        """Episodes that were paid for are not wasted: the harmless draft that did best in them goes to the gate."""
        found = {name: self._trials.compared(draft) for name, draft in reversed(self._drafts.written.items())}
        helpful = [name for name, own in found.items() if own.gain > 0 and not own.adds_harm]
        if best := max(helpful, key=lambda name: found[name].gain, default=None):
            rationale = f"This was the best draft so far when the investigation ended: {limit}."
            try:
                await self._submitted.add(self._drafts.named(best), "gain", rationale)
            except Screened as error:
                self._notes.append(f"The screens refused a draft: {error}.")
        if not self._submitted.drafts:
            self._notes.append(f"It ended with no draft {'to submit' if best else 'that helps'}: {limit}.")
