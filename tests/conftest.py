import gc
import logging

import hypothesis
import pytest

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # Else every full collection walks all of TensorFlow's modules.


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.INFO, logger="estimator")
    return caplog


@pytest.fixture
def warnings(log):
    """Returns a function that lists our warnings so far."""
    return lambda: [
        record.getMessage()
        for record in log.records
        if record.name == "estimator" and record.levelno >= logging.WARNING
    ]
