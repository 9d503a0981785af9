"""Has a side model keep the ledger of each conversation, and counts the ledgers that are right."""

import argparse
import asyncio
import json

from benchmarks.languages import CONVERSATIONS, READINGS, ledger, traces
from benchmarks.ledger import add_model_options, side_model, with_readings


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.languages", description=__doc__)
    add_model_options(parser, required=True)
    parser.add_argument("--record", action="store_true", help="keep the answers for the tests")
    given = parser.parse_args()
    read = [trace for trace, _ in asyncio.run(with_readings(traces(), side_model(given)))]
    if given.record:
        answers = {t.id: [r and r.model_dump(exclude_defaults=True) for s in t.steps for r in s.readings] for t in read}
        lines = (f"{json.dumps(name)}: {json.dumps(own, ensure_ascii=False)}" for name, own in answers.items())
        READINGS.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
    ledgers = list(zip(map(ledger, read[::2]), map(ledger, read[1::2]), strict=True))
    expected = [own["ledger"] for own in CONVERSATIONS.values()]
    print(f"Same in both languages: {sum(english == other for english, other in ledgers)}/{len(ledgers)}")
    for side, name in enumerate(("English", "the other language")):
        print(f"Right in {name}: {sum(pair[side] == own for pair, own in zip(ledgers, expected, strict=True))}")


if __name__ == "__main__":
    main()
