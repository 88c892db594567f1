"""Every estimator, and every step of blending and calibration, has a case that is 5% worse without it."""

import pytest
from scipy.stats import gmean

from benchmarks import ablation
from benchmarks.records import UnavailableError

# case: (its seeds, the switches that it speaks for)
WITNESSES = {
    "pulse-train": ([0], ["optdmd"]),
    "cylinder-20": ([0, 1], ["periodic kriging", "level by column"]),
    "fisher-front": ([0, 1], ["level by time"]),
    "burgers": ([0, 1], ["equation", "covariate off the line", "covariate depth"]),
    "kuramoto-part": ([0, 1], ["warped kriging", "covariate distance"]),
    "kuramoto-noisy": ([0], ["spatial filter", "blending"]),
    "henon": ([0], ["flow"]),
    "drift-outages": ([0, 1], ["searching afresh"]),
    "smooth-times": ([0, 1, 2], ["pooled kriging"]),
    "drift-ahead": ([0, 1], ["kriging"]),
    "echo": ([0, 1, 2], ["tempering", "covariate height"]),
    "chickenpox-scattered": ([0], ["sensor spectra"]),
    "seattle-scattered": ([0], ["covariate probe"]),
    "ostia-scattered": ([0], ["map spectra"]),
    "waves-scattered": ([0], ["local kriging"]),
    "wave-clouds": ([0], ["low rank"]),
    "mixed": ([0], ["weights by column"]),
    "smooth-scattered": ([0], ["polynomial"]),
    "echoes": ([0], ["lagged regression"]),
    "weather-outages": ([0], ["independent blocks"]),
    "weather-clouds": ([0], ["shrinkage of weights"]),
    "resonance-ahead": ([0, 1], ["dmd", "weights by distance"]),
    "walk-ahead": (range(12), ["handicap"]),
    "walk-far-ahead": (range(20), ["bounded forecasts"]),
}


def test_every_switch_has_a_witness():
    assert sorted(switch for _, switches in WITNESSES.values() for switch in switches) == sorted(
        ablation.SWITCHES
    )


@pytest.mark.parametrize("case", WITNESSES)
def test_the_case_is_worse_without_each_part(case):
    seeds, switches = WITNESSES[case]
    try:
        tables = [ablation.measure(case, seed, switches) for seed in seeds]
    except UnavailableError as reason:
        pytest.skip(str(reason))
    ratios = dict(zip(switches, gmean([table.ratio for table in tables]), strict=True))
    assert {switch: ratio for switch, ratio in ratios.items() if ratio < 1.05} == {}
