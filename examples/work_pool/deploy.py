"""Deploys the nightly flow to a process work pool, on the Prefect server or Cloud workspace of your profile.

Usage:
    prefect work-pool create nights --type process
    python deploy.py WORKSPACE nights
    prefect worker start --pool nights

The worker needs Nightschool installed, the workspace's folder, and your model's API key in its environment.
"""

import sys
from pathlib import Path

from prefect.types.entrypoint import EntrypointType

from nightschool.flows import nightly

workspace, pool = Path(sys.argv[1]).resolve(), sys.argv[2]
deployment = nightly.to_deployment(
    name=workspace.name,
    work_pool_name=pool,
    cron="0 2 * * *",
    parameters={"workspace": str(workspace)},
    entrypoint_type=EntrypointType.MODULE_PATH,  # The worker imports the flow, so there is no code to copy.
)
print(deployment.apply())
