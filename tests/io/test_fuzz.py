"""Any text gives a result or a clear error."""

import os
import random
from contextlib import suppress

import pandas as pd
import pytest
from filling import fill

from koopman_core.errors import KoopmanError
from koopman_core.io.dates import parse_dates
from koopman_core.io.options import Reading

ROUNDS = int(os.environ.get("KOOPMAN_FUZZ_ROUNDS", 100))
PIECES = [
    *"0123456789,;:.-+/#()\"'% \t\n\0_|TZé٣²",
    *["", "24:00", "99", "1e999", "MM", "NaN", "EST", " PM", "Jan", "2021", "00000", "1j", "\r\n", "3 days "],
    *["year", "hour", "site", "=A1", "+01:00", "9" * 25],
]
HEADS = {
    "time,a,b": "%Y-%m-%d %H:%M:%S,1.5,%H",
    "Date;Time;a": "%d.%m.%Y;%H:%M;2,5",
    "#YY MM DD hh a": "%Y %m %d %H 0.%d",
    "stamp,end,qc,a": "%Y%m%d%H%M,%Y%m%d%H30,0,%H.5",
    "year\tdoy\thour\ta": "%Y\t%j\t%H.5\t3.5",
    "when,tz,site,a": "%m/%d/%y %I:%M %p,EST,x,1.5\n%m/%d/%y %I:%M %p,EST,y,2.5",
    "t,a": "%d%H,(1+2j)",
    "elapsed,a": "%d%H:%M:%S,1.5",
    "": "%d %b %Y %H:%M+01:00 (1 2)",
}
TIMES = pd.date_range("2021-01-13 18:00", periods=14, freq="h").delete(5)


def mutated(text, rng):
    for _ in range(rng.choice([1, 1, 2, 6])):
        if rng.random() < 0.15:  # in every row
            text = text.replace(rng.choice(text or " "), rng.choice(PIECES))
        else:
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(PIECES) + text[at + rng.choice([0, 1, 1, 4, 30, 900]) :]
    return text


@pytest.mark.parametrize("head", HEADS)
def test_tables(tmp_path, head):
    rng, clean, results = random.Random(head), "\n".join([head, *TIMES.strftime(HEADS[head])]), 0
    for _ in range(ROUNDS // 2):
        (tmp_path / "in.csv").write_text(text := mutated(clean, rng), encoding="utf-8")
        try:
            fill(tmp_path / "in.csv", tmp_path / "out.csv")
            results += 1
        except KoopmanError as error:
            assert "cannot be read as text" not in str(error), text  # the message for a library's exception
    assert results


@pytest.mark.parametrize(
    "pattern", ["%Y-%m-%dT%H:%M:%S.%fZ", "%d/%m/%y %H:%M", "%b %d, %Y %I:%M %p", "%H:%M"]
)
def test_dates(pattern):
    rng, clean = random.Random(pattern), "|".join(TIMES[:3].strftime(pattern))
    for _ in range(2 * ROUNDS):
        texts = mutated(clean, rng).split("|")
        with suppress(KoopmanError):
            times, style = parse_dates(texts, Reading())
            assert len(times) == len(style.text(times)) == len(texts) and not pd.isna(times).any()
