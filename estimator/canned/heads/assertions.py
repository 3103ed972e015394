"""The helpers that libraries' tests of their own heads took from tf.estimator's head_utils."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tensorflow.compat import v1


def initialize_variables(test_case: Any, scaffold: v1.train.Scaffold) -> None:
    """Finalizes the graph, and initializes its variables and tables in the default session."""
    scaffold.finalize()
    test_case.assertIsNotNone(scaffold.saver)
    session = v1.get_default_session()
    session.run(scaffold.init_op, scaffold.init_feed_dict)
    session.run(scaffold.local_init_op)
    test_case.assertEqual(list(session.run(scaffold.ready_op)), [])


def assert_simple_summaries(
    test_case: Any, expected_summaries: Mapping[str, float], summary_str: bytes, tol: float = 1e-6
) -> None:
    found = {value.tag: value.simple_value for value in v1.Summary.FromString(summary_str).value}
    test_case.assertAllClose(dict(expected_summaries), found, rtol=tol, atol=tol)


def assert_no_hooks(test_case: Any, spec: Any) -> None:
    test_case.assertEqual([*spec.training_chief_hooks, *spec.training_hooks], [])
