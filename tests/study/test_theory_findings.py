import numpy as np
import pytest

from koopman_core.study.theory.verdict import CONFIRMED, FAILS, HOLDS, INCONCLUSIVE, Check
from koopman_core.study.topics.theory import run

KNOWN = [
    ("Equation 8", [1.758], [2.778], FAILS),
    ("Equation 21", [0.493069], [0.367879], FAILS),
    ("Section 4.1, Gaussian", [9.2e-5], [0.729133], FAILS),
    ("Theorem 4.2, D=1", [1, 1], [1, 1], HOLDS),
    ("Theorem 4.2, D=2", [1, 1, 1], [3, 5, 7], FAILS),
    ("Theorem 4.2, corrected", [np.nan] * 3, [1, 1, 1], CONFIRMED),
    ("Theorem 4.4, D=1", [1 / 3], [1 / 3], HOLDS),
    ("Theorem 4.4, D=2", [1 / 9], [0.192450], FAILS),
    ("Theorem 4.4, membership", [1], [0.25], FAILS),
    ("Theorem 5.3, Frobenius norm", [np.nan], [7.716049], CONFIRMED),
    ("Theorem 6.7", [np.inf, np.inf], [1.511858, 1.413819], FAILS),
    ("Theorem 7.1, upper bound", [2**0.5], [1.9], FAILS),
    ("Theorem 7.1, lower bound", [1], [0], FAILS),
    ("Theorem 7.3, F≠φ", [0, 0], [0.604, -1.125], FAILS),
    ("Theorem 7.3, F=φ", [0], [0], HOLDS),
]


@pytest.fixture(scope="module")
def findings():
    return run(quick=True)


@pytest.mark.parametrize(("statement", "printed", "computed", "verdict"), KNOWN)
def test_known_answers(findings, statement, printed, computed, verdict):
    rows = findings.tables["theory_checks"].query("statement == @statement")
    assert rows["printed"].tolist() == pytest.approx(printed, abs=1e-6, nan_ok=True)
    assert rows["computed"].tolist() == pytest.approx(computed, abs=1e-6)
    assert set(rows["verdict"]) == {verdict}


def test_both_routes_agree_in_every_check(findings):
    assert findings.tables["theory_checks"].query("verdict == @INCONCLUSIVE").empty


def test_every_table_and_figure_has_a_caption_and_draws(findings, tmp_path):
    assert set(findings.captions) == {*findings.tables, *findings.figures}
    findings.figures["theory_curves"].savefig(tmp_path / "curves.png", dpi=30)


@pytest.mark.parametrize(
    ("printed", "derived", "relation", "verdict"),
    [
        (2, 2, "=", HOLDS),
        (3, 2, "=", FAILS),
        (3, 2, "<=", HOLDS),
        (1, 2, "<=", FAILS),
        (1, 2, ">=", HOLDS),
        (3, 2, ">=", FAILS),
        (None, 2, "=", CONFIRMED),
        (2, 2.1, "=", INCONCLUSIVE),
        (3, np.nan, "=", INCONCLUSIVE),
    ],
)
def test_verdicts_follow_the_numbers(printed, derived, relation, verdict):
    assert Check("", "", printed, 2, derived, relation).verdict == verdict
