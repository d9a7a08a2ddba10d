import pytest

from jaxbake.spec.environment import image_environment
from support.small_project import default_lock


@pytest.mark.parametrize(
    ("jax", "expected"),
    [("0.3.13", {"JAX_PLATFORM_NAME": "gpu"}), ("0.3.14", {"JAX_PLATFORMS": "cuda,cpu"})],
)
def test_each_jax_gets_the_variable_that_keeps_it_on_the_gpu(jax, expected):
    lock = default_lock()
    [wheel] = [wheel for wheel in lock.main.wheels if wheel.name == "jax"]
    main = type(lock.main)(wheels=(wheel.model_copy(update={"version": jax}),))
    variables = image_environment(lock.model_copy(update={"main": main}))
    assert {name: value for name, value in variables.items() if "PLATFORM" in name} == expected
