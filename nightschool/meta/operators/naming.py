"""Names for the entries that operators write."""

import re

from nightschool.frozen import digest


def entry_name(text: str) -> str:
    words = re.findall(r"[a-z0-9]+", text.lower())
    return "-".join(words[:7])[:64].strip("-") or f"entry-{digest(text, 6)}"
