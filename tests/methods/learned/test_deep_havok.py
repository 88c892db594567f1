import numpy as np
import pytest

import koopman_core as kc
from koopman_core.datasets.lorenz import lorenz_trajectory


def valid_steps(model, x, origins, steps):
    errors = [
        np.abs(model.forecast(steps, start=x[:origin]) - x[origin : origin + steps]) for origin in origins
    ]
    return np.median([np.argmax(np.append(error > 0.4 * x.std(), True)) for error in errors])


@pytest.mark.parametrize(("dt", "length", "noise"), [(0.01, 6000, 0), (0.025, 5000, 0.005)])
def test_lorenz_is_valid_five_times_as_long_as_with_zero_forcing(dt, length, noise):
    x = 1e3 * lorenz_trajectory(length + 3000, dt, (5.0, 1.0, 22.0))[1][:, 0]
    x += noise * x.std() * np.random.default_rng(0).standard_normal(len(x))
    origins, steps = np.linspace(length, length + 2500, 15).astype(int), round(4 / dt)
    model = kc.DeepHAVOK().fit(x[:length], dt=dt)
    learned = valid_steps(model, x, origins, steps)
    assert learned > 5 * valid_steps(kc.HAVOK().fit(x[:length], dt=dt), x, origins, steps)
    assert learned * dt > 1.5
    far = model.forecast(3000)[1000:]
    assert far.std() == pytest.approx(x.std(), rel=0.2)


def test_a_linear_law_is_followed_past_the_size_of_the_record(relative_error):
    steps = np.arange(500)
    x = 1.01**steps * np.sin(0.3 * steps)
    assert relative_error(kc.DeepHAVOK().fit(x[:200]).forecast(300), x[200:]) < 1e-6


def test_a_window_longer_than_the_record_is_refused():
    with pytest.raises(kc.KoopmanError, match="fewer delays"):
        kc.DeepHAVOK(delays=100).fit(np.sin(np.arange(90.0)))
