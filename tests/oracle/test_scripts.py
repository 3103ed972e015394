"""Whole old programs under `estimator run`, against what they printed on the real 2.15."""

import json

import pytest

from tests.oracle import compare
from tests.support import python

TF2 = [name for name in compare.NAMES if not name.startswith("tf1")]


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scripts")
    scripts = [compare.HERE / "scripts" / f"{name}.py" for name in TF2]
    done = python("-m", "estimator", "run", compare.HERE / "forking.py", folder, *scripts)

    def result(name):
        text = (folder / f"{name}.out").read_text()
        assert text, done.stderr
        return json.loads(text.splitlines()[-1])

    return result


def assert_recorded(name, result):
    wrong, _ = compare.differences(name, result, json.loads(compare.recording(name).read_text()))
    assert not wrong, "\n".join(wrong[:40])


@pytest.mark.xdist_group("old_scripts")
@pytest.mark.parametrize("name", TF2)
def test_an_unchanged_script_prints_what_it_printed_on_2_15(name, printed):
    assert_recorded(name, printed(name))


def test_a_tensorflow_1_script_prints_what_it_printed_on_2_15():
    assert_recorded("tf1_contrib", compare.run_ours("tf1_contrib"))
