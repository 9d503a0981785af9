"""Starting a night as a Prefect flow. Prefect reads its settings once, so they are made before it is imported."""

import asyncio
import os

from nightschool.flows.lock import exclusive
from nightschool.flows.night import Outcome
from nightschool.flows.observer import Observer
from nightschool.flows.session import require_prices
from nightschool.flows.setting import Setting
from nightschool.workspace import Workspace


def evolve(workspace: Workspace, observer: Observer) -> Outcome:
    with exclusive(workspace, "evolve"):
        # Mistakes are reported before the wait for Prefect.
        Setting.load(workspace).require_heldout()
        require_prices(workspace)
        observer.say("Starting Prefect.")
        configure_prefect(workspace)
        from nightschool.flows.nightly import run_flow

        return asyncio.run(run_flow(workspace, observer))


def configure_prefect(workspace: Workspace) -> None:
    defaults = {
        "PREFECT_HOME": str(workspace.data / "prefect"),
        "DO_NOT_TRACK": "1",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
        "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "120",
        "PREFECT_LOGGING_LEVEL": "CRITICAL",
    }
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
