"""What each method of `Workspace` returns, with the text that its command prints."""

from nightschool.frozen import Frozen
from nightschool.printable import printable


class Result(Frozen):
    """`str(result)` is what the command prints, and `result.model_dump(mode="json")` is what `--json` prints.

    Fields that are excluded from the JSON exist only for the text, and are not part of the public API.
    """

    def lines(self) -> list[str]:
        raise NotImplementedError

    def __str__(self) -> str:
        return printable("\n".join(self.lines()))
