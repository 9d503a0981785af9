"""Writing the active memory and the database's tables to a folder."""

from pathlib import Path

from nightschool.components.memory import write_memory
from nightschool.errors import BadInput
from nightschool.results.workspace import Export
from nightschool.store.active import active_version
from nightschool.store.database import transaction
from nightschool.store.intake import drain
from nightschool.workspace import WorkspaceFolder


def export(workspace: WorkspaceFolder, out: Path | None) -> Export:
    folder = (out or workspace.root / "export").absolute()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"{folder} is not an empty folder, and export overwrites nothing. Name another.")
    version = active_version(workspace)
    write_memory(version.memory, folder)
    drain(workspace)
    with transaction(workspace) as store:
        tables = store.write_parquet(folder / "tables")
    return Export(version=version.id, memory=folder, skills=folder / "skills", tables=tables)
