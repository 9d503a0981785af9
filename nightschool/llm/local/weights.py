"""From a local model's name to its GGUF file."""

import os
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock

from nightschool.errors import BadInput, RunFailed

CATALOGUE = {
    "local/smollm2-360m": ("HuggingFaceTB/SmolLM2-360M-Instruct", "Q8_0"),
    "local/smollm2-1.7b": ("HuggingFaceTB/SmolLM2-1.7B-Instruct", "Q4_0"),
    "local/smollm3-3b": ("HuggingFaceTB/SmolLM3-3B", "Q4_0"),
}
CALLS_TOOLS = frozenset({"local/smollm3-3b"})
"""The models that were trained to call tools. Any other is held to its tools by a grammar."""


def is_local(model: str, api_base: str | None = None) -> bool:
    """A server of the user's own may also name its model after a GGUF file."""
    return model.startswith("local/") or (model.lower().endswith(".gguf") and not api_base)


def gguf_file(model: str, root: Path, say: Callable[[str], None]) -> Path:
    """The weights of `model`, fetched and converted on first use. A path is relative to `root`."""
    if find_spec("xllamacpp") is None:
        raise BadInput(
            f"{model} needs the `local` extra. In a clone, run `uv run --extra local nightschool …` "
            "or `pip install '.[local]'`."
        )
    if model in CATALOGUE:
        return _cached(*CATALOGUE[model], say)
    path = root / Path(model.removeprefix("local/")).expanduser()
    if not path.is_file():
        raise BadInput(f"model: no local model {model!r}. Use {', '.join(CATALOGUE)} or a GGUF file's path.")
    return path


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nightschool"


def _cached(repository: str, quantisation: str, say: Callable[[str], None]) -> Path:
    target = cache_folder() / f"{repository.split('/')[1]}-{quantisation}.gguf"
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            from huggingface_hub import snapshot_download

            from nightschool.llm.local.convert import SOURCE_FILES, convert

            say(f"Downloading {repository} (first use only)")
            try:
                source = snapshot_download(repository, allow_patterns=list(SOURCE_FILES))
            except Exception as error:
                raise RunFailed(
                    f"Cannot download {repository} from huggingface.co ({error}). "
                    "Check the connection, or set `model` to a GGUF file's path."
                ) from None
            say(f"Converting it to {target}")
            convert(Path(source), target.with_suffix(".part"), quantisation)
            target.with_suffix(".part").replace(target)
    return target
