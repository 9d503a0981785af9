"""Writes that a crash cannot tear, and reads that forgive the way a file was saved."""

import os
import re
import uuid
from pathlib import Path

from charset_normalizer import from_bytes

from nightschool.errors import BadInput

MAX_TEXT_BYTES = 1_000_000
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


def write_atomically(path: Path, data: str | bytes) -> None:
    """Readers see the old file or the new one, also after a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("wb") as file:
            file.write(data.encode(errors="replace") if isinstance(data, str) else data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def decode(data: bytes) -> str:
    """Decode with the first of `_ENCODINGS` that fits. Latin-1 fits any bytes, so there is always a result."""
    # These settings turn off the library's guessing from how the text looks, which misreads short files such as "£5".
    return str(from_bytes(data, cp_isolation=_ENCODINGS, steps=1, chunk_size=0, preemptive_behaviour=False).best())


def with_plain_spaces(text: str) -> str:
    """Settings copied from a web page have no-break spaces in their indentation and around their keys."""
    return re.sub(r"(?m)^[ \xa0-]*(?:\w[\w.-]*[ \xa0]*[:=][ \xa0]*)?", lambda m: m[0].replace("\xa0", " "), text)


def read_text(path: Path) -> str:
    """A small file that a person edits, with its line ends made uniform."""
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise BadInput(f"{path} is larger than the limit of {MAX_TEXT_BYTES:,} bytes. Shorten it.")
        return decode(path.read_bytes()).replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Check the path.") from None
