import pandas as pd

from koopman_core.study.opening import opening_sentences

COLUMNS = ["dataset", "reading", "laplacian_error", "gaussian_error", "verdict", "auto_error"]
CLAIMS = pd.DataFrame(
    [
        ("burgers", "replay", 0, 0.4, "laplacian", None),
        ("burgers", "replay-true", 1.2, 1.1, "both fail", None),
        ("burgers", "held-out", 0.3, 0.5, "laplacian", 0.01),
        ("burgers", "held-out", 0.2, 0.05, "gaussian", 0.01),
        ("tides", "replay", 0, 0, "tie", None),
        ("tides", "held-out", 0.2, 0.1, "gaussian", 0.3),
    ],
    columns=COLUMNS,
).assign(source="simulated", mean_error=1.0)
ORDERING = pd.DataFrame(
    {
        "dataset": ["burgers", "tides", "noaa"],
        "source": "simulated",
        "shuffles": 20,
        "shape": ["path", "cycle", "none"],
        "found": [20, 18, 20],
        "exact": [19, None, None],
        "phase_error": [None, 0.00123, None],
    }
)


def test_four_sentences_give_the_tables_findings():
    claim, shuffled, unseen, ordered = opening_sentences(CLAIMS, ORDERING)
    assert "holds on 1 of 2 data sets (Burgers' equation)" in claim
    assert "neither recovers the dynamics" in shuffled
    assert "wins on none of 2 data sets and the Gaussian on 2" in unseen and unseen.endswith("average on 1.")
    assert "exact sequence of Burgers' equation in 19 of 20" in ordered
    assert "phases of tides to 0.0012 of a cycle in 18 of 20" in ordered and "no order for NOAA" in ordered


def test_other_numbers_give_other_sentences():
    swapped = CLAIMS.assign(
        laplacian_error=CLAIMS["gaussian_error"] / 2,
        gaussian_error=CLAIMS["laplacian_error"],
        verdict="gaussian",
        auto_error=1.0,
    )
    claim, shuffled, unseen = opening_sentences(swapped, None)
    assert "holds on none of 2" in claim
    assert "average on 1 of 1 data set and the Gaussian on none" in shuffled and "55%" in shuffled
    assert "wins on 2 of 2" in unseen and unseen.endswith("average on none.")


def test_stand_ins_are_not_counted():
    claims = CLAIMS.assign(source=CLAIMS["source"].where(CLAIMS["dataset"] == "tides", "stand-in"))
    assert "holds on none of 1 data set " in opening_sentences(claims, None)[0]
    assert "cannot be judged" in opening_sentences(CLAIMS.assign(source="stand-in"), None)[0]
