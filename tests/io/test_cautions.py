from importlib.util import find_spec

from deepspeech_training.io import cautions


def test_the_modules_that_warn_of_the_machine_exist():
    assert [name for name in cautions._OF_THE_MACHINE if not find_spec(name)] == []
