"""Whole old programs under `estimator run`, against what they printed on the real 2.15."""

import json

import pytest

from tests.oracle import compare


@pytest.mark.parametrize("name", compare.NAMES)
def test_an_unchanged_script_prints_what_it_printed_on_2_15(name):
    recorded = json.loads(compare.recording(name).read_text())
    wrong, _ = compare.differences(name, compare.run_ours(name), recorded)
    assert not wrong, "\n".join(wrong[:40])
