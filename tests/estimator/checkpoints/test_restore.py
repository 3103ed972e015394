"""A new session is checked for variables that nothing has filled."""

import pytest
import tensorflow as tf
from tensorflow.compat import v1

from estimator.checkpoints.restore import RestoringScaffold


@pytest.mark.parametrize(
    ("given", "missing"),
    [
        (lambda: {"init_op": tf.no_op()}, "weight"),
        (lambda: {"local_init_op": tf.no_op()}, "count"),
        (lambda: {"ready_op": tf.constant(["mine"])}, "mine"),
        (lambda: v1.add_to_collection("local_init_op", tf.no_op()) or {}, "count"),
    ],
)
def test_what_a_users_scaffold_leaves_out_is_named(given, missing):
    with tf.Graph().as_default():
        v1.get_variable("weight", [])
        v1.get_local_variable("count", [])
        scaffold = RestoringScaffold(v1.train.Scaffold(**given()), lambda _: None)
        with pytest.raises(RuntimeError, match=f"not initialized: {missing}$"):
            v1.train.SingularMonitoredSession(scaffold=scaffold)


def test_the_graph_keeps_a_real_check_for_whoever_imports_it():
    with tf.Graph().as_default(), v1.Session() as session:
        v1.get_variable("weight", [])
        RestoringScaffold(v1.train.Scaffold(), lambda _: None).finalize()
        (names,) = session.run(v1.get_collection("ready_op"))
        assert names.tolist() == [b"weight"]
