"""What all three learned methods promise."""

import subprocess
import sys

import numpy as np
import pytest

import koopman_core as kc
from koopman_core.methods.learned.training import train
from koopman_core.progress import showing_progress

NAMES = ("LKIS", "DeepKoopman", "DeepHAVOK")
WITHOUT_JAX = """
import sys
sys.modules.update(jax=None, equinox=None, optax=None)
import numpy as np, koopman_core as kc
for name in sys.argv[1:]:
    np.save(name, kc.load(name + ".nc").forecast(20))
    try:
        getattr(kc, name)()
    except kc.KoopmanError as error:
        print(error)
"""


def wide_wave(steps):
    """Complex, on more sensors than times, tiny and far from zero."""
    angles = np.linspace(0, 6, 500) - 0.31 * steps[:, None]
    return 1e-9 * (5 + np.exp(1j * angles) + 0.3 * np.cos(2 * angles))


@pytest.fixture(scope="module")
def models():
    return {name: getattr(kc, name)(seed=3).fit(wide_wave(np.arange(200))) for name in NAMES}


@pytest.mark.parametrize("name", NAMES)
def test_wide_complex_data(name, models, relative_error):
    assert relative_error(models[name].forecast(50), wide_wave(np.arange(200, 250))) < 1e-4


@pytest.mark.parametrize("name", NAMES[:2])
def test_the_modes_add_up_to_the_record_and_are_verified(name, models, relative_error):
    model, steps = models[name], np.arange(30)
    assert relative_error(model.eigenvalues ** steps[:, None] @ model.modes, wide_wave(steps)) < 1e-3
    assert model.residuals[:3].max() < 1e-2


@pytest.mark.parametrize("name", NAMES)
def test_a_seed_repeats_exactly_with_progress_and_leaves_jax_as_it_was(name, models):
    shown = []
    with showing_progress(lambda items, description, total: shown.append(description) or items):
        again = getattr(kc, name)(seed=3).fit(wide_wave(np.arange(200)))
    np.testing.assert_array_equal(again.forecast(20), models[name].forecast(20))
    assert "Training the network" in shown
    assert not sys.modules["jax"].config.jax_enable_x64


def test_without_jax_saved_models_predict_and_fitting_gives_the_install_command(models, tmp_path):
    for name, model in models.items():
        model.save(tmp_path / f"{name}.nc")
    command = [sys.executable, "-c", WITHOUT_JAX, *NAMES]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert printed.count('pip install ".[learned]"') == 3
    for name, model in models.items():
        np.testing.assert_array_equal(np.load(tmp_path / f"{name}.npy"), model.forecast(20))


@pytest.mark.parametrize("name", NAMES)
def test_noise_shows_no_skill(name):
    model = getattr(kc, name)().fit(np.random.default_rng(0).standard_normal((300, 2)))
    assert "no skill over the mean" in model.notes[-1]
    if name == "DeepKoopman":
        assert model.residuals[model.eigenvalues.imag != 0].min() > 0.3


@pytest.mark.parametrize("name", NAMES)
def test_bad_settings_and_constant_records_are_refused(name):
    for settings in ({"rank": 0}, {"rank": 10**6}, {"rank": 2.5}, {"seed": -1}):
        with pytest.raises(kc.KoopmanError, match=next(iter(settings))):
            getattr(kc, name)(**settings)
    with pytest.raises(kc.KoopmanError, match="constant"):
        getattr(kc, name)().fit(np.full((100, 2), 0.1))


def slow_descent(parameters, data, xp):
    return 1 + xp.sum(data * parameters[0] ** 2)


def test_training_stops_on_validation_error_and_keeps_the_best():
    errors, seen = iter([5, 3, 4, 4, 4, 0]), []
    best = train(
        slow_descent, (np.ones(50),), np.geomspace(1e-6, 1, 50), lambda p: seen.append(p) or next(errors), 20
    )
    assert len(seen) == 5
    assert best is seen[1]


def test_a_loss_that_is_not_finite_is_an_error():
    with pytest.raises(kc.KoopmanError, match="diverged"):
        train(slow_descent, (np.ones(50),), np.full(50, np.inf), lambda _: 1.0, 20)


def test_a_fit_that_explodes_on_held_out_snapshots_is_an_error():
    x = np.random.default_rng(0).standard_normal(400)
    pairs = np.column_stack([x, np.random.default_rng(1).standard_normal(400)])
    pairs[:, 0] *= 1e-4
    later = pairs[:, ::-1] * [0.0, 1e4]
    pairs[64:80, 0] = 10  # a held-out block, far outside the training pairs
    with pytest.raises(kc.KoopmanError, match="diverged"):
        kc.LKIS(rank=2).fit_pairs(pairs, later)
