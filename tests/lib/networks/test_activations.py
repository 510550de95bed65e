import numpy as np
import pytest

from deepmom.lib.networks.activations import ACTIVATIONS
from deepmom.lib.networks.backend import load_tensorflow


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_both_forms_agree_with_tensorflows_own_function_and_its_derivatives(name):
    tf = load_tensorflow()
    z = np.linspace(-12, 12, 100, dtype=np.float32)  # without the kink at zero
    tensor = tf.constant(z)
    with tf.GradientTape() as outer:
        outer.watch(tensor)
        with tf.GradientTape() as inner:
            inner.watch(tensor)
            value = getattr(tf.nn, name)(tensor)
        slope = inner.gradient(value, tensor)
    curvature = outer.gradient(slope, tensor, unconnected_gradients="zero")

    activation = ACTIVATIONS[name]
    a = activation.value(z)
    np.testing.assert_allclose(
        [a, *activation.derivatives(z, a)], [value, slope, curvature], atol=1e-5
    )
    xla = activation.xla_value(tf, tensor)
    np.testing.assert_allclose(
        [xla, activation.xla_slope(tf, tensor, xla)], [value, slope], atol=1e-5
    )
