"""Does the lookups of like feature columns together, in a few large ops for dozens of tiny ones.

Each table stays the variable that it was, read and updated by the ops that it had.
"""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Sequence

import tensorflow as tf

from estimator.graphs.cloning import Copy
from estimator.speed import patterns, report, sparse_lookups
from estimator.speed.patterns import Mismatch, made_by, require, users
from estimator.speed.rewiring import Rewiring
from estimator.speed.sparse_lookups import Cells, Ids, Lookup
from hooks.support import graph_walk

NAME = "Packed feature columns"
_FEWEST = 2


def speed_up(step: set[tf.Operation], rewiring: Rewiring) -> None:
    """Edits the ops of `step`."""
    graph = rewiring.train_op.graph
    fills = graph_walk.in_creation_order({op for op in step if op.type == "SparseFillEmptyRows"})
    lookups = []
    for fill in fills:
        try:
            lookups.append(sparse_lookups.match(fill, step))
        except Mismatch:
            why = f"{fill.name} is no plain lookup: it may have weights, or a default id"
            report.record(graph, NAME, why, acted=False)
    groups = [group for group in _alike(lookups, step) if len(group) >= _FEWEST]
    for group in groups:
        with tf.name_scope("packed_columns"), tf.device(group[0].result.device):
            _pack(group, rewiring)
        done = f"{len(group)} lookups of width {group[0].vectors.shape[1]} are done together"
        report.record(graph, NAME, done, acted=True)
    if not groups:
        report.record(graph, NAME, "the step has no two sparse lookups of one kind", acted=False)


def _alike(lookups: Sequence[Lookup], step: set[tf.Operation]) -> list[list[Lookup]]:
    """Leaves out a lookup that waits for another, since the two could not run together."""
    after_ids = graph_walk.descendants((each.distinct.op for each in lookups), step)
    after_results = graph_walk.descendants((each.result.op for each in lookups), step)
    gradients = [each.gradient.of_vectors.op for each in lookups if each.gradient]
    after_gradients = graph_walk.descendants(gradients, step)
    groups = collections.defaultdict(list)
    for each in lookups:
        late = each.distinct.op in after_ids or each.vectors.op in after_results
        if not (late or (each.gradient and each.gradient.of_vectors.op in after_gradients)):
            kind = (
                each.combiner,
                int(each.vectors.shape[1]),
                each.result.device,
                not each.gradient,
            )
            groups[kind].append(each)
    # Groups that list the same features in one order have the same ops, which TensorFlow merges.
    return [sorted(group, key=_feature) for group in groups.values()]


def _feature(lookup: Lookup) -> str:
    tensor = lookup.ids.values
    while tensor.op.inputs and len(tensor.op.outputs) == 1:
        tensor = tensor.op.inputs[tensor.op.type.startswith("LookupTable")]
    return tensor.name


def _pack(group: Sequence[Lookup], rewiring: Rewiring) -> None:
    raw, count, combiner = tf.raw_ops, len(group), group[0].combiner
    try:
        cells = [sparse_lookups.cells_behind(each.ids) for each in group]
    except Mismatch:
        cells = []
    rows, ids, heights = _stacked_cells(cells) if cells else _stacked([each.ids for each in group])
    # An empty row names the id 0, as it did. No table is so long that a key could overflow.
    is_empty, ids = ids < 0, tf.minimum(tf.maximum(ids, 0), 2**62 // count)
    keys = ids * count + _part_of(rows, tf.cumsum(heights))
    distinct, places = tf.unique(keys)  # In the order of first sight, so table after table.
    sizes = raw.DenseBincount(
        input=distinct % count, size=tf.constant(count, tf.int64), weights=tf.zeros([0], tf.int64)
    )
    for each, ids in zip(group, tf.split(distinct // count, sizes, num=count), strict=True):
        ids = _swap(each.distinct, tf.cast(ids, each.distinct.dtype), rewiring)
        _drop_second_unique(ids, rewiring)

    # An empty row reads one more vector, of zeros, whose gradient is dropped.
    last = tf.size(distinct)
    places = tf.where(is_empty, last, places)
    zeros = tf.zeros([1, group[0].vectors.shape[1]])
    vectors = tf.concat([*(patterns.source(each.vectors) for each in group), zeros], 0)
    if cells:
        combined = tf.gather(vectors, places)
    else:
        combined = getattr(raw, combiner)(data=vectors, indices=places, segment_ids=rows)
    for each, part in zip(group, tf.split(combined, heights, num=count), strict=True):
        _swap(each.result, part, rewiring)

    if gradients := [each.gradient for each in group if each.gradient]:
        of_result = tf.concat([each.of_result for each in gradients], 0)
        if cells:
            of_vectors = tf.math.unsorted_segment_sum(of_result, places, last + 1)
        else:
            of_vectors = getattr(raw, f"{combiner}Grad")(
                grad=of_result, indices=places, segment_ids=rows, output_dim0=last + 1
            )
        parts = tf.split(of_vectors[:last], sizes, num=count)
        for gradient, part in zip(gradients, parts, strict=True):
            _swap(gradient.of_vectors, part, rewiring)


def _stacked(matrices: Sequence[Ids]) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Puts sparse matrices one below the other, and gives each empty row the id -1.

    Returns each entry's row and id, and each matrix's number of rows.
    """
    heights = tf.stack([each.shape for each in matrices])[:, 0]
    ends = tf.cumsum(heights)
    values = [tf.cast(each.values, tf.int64) for each in matrices]
    ids = tf.concat(values, 0)
    rows = tf.concat([each.indices for each in matrices], 0)[:, 0]
    lengths = tf.concat(tf.shape_n(values), 0)
    owners = _part_of(tf.range(tf.size(ids)), tf.cumsum(lengths))
    rows += tf.gather(ends - heights, owners)
    rows = tf.where(tf.equal(_part_of(rows, ends), owners), rows, -1)  # One outside must fail.
    if not all(each.values.op.type.startswith("StringToHashBucket") for each in matrices):
        kept = tf.where(ids >= 0)[:, 0]
        rows, ids = tf.gather(rows, kept), tf.gather(ids, kept)
    indices, ids, _, _ = tf.raw_ops.SparseFillEmptyRows(
        indices=rows[:, None], values=ids, dense_shape=ends[-1:], default_value=-1
    )
    return tf.reshape(indices, [-1]), ids, heights


def _stacked_cells(columns: Sequence[Cells]) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Is `_stacked` for features that have one entry a row, and so need not become sparse."""
    values, blanks = [], []
    for each in columns:
        op = each.column.op
        is_vector = op.type == "ExpandDims" and not op.control_inputs
        cells = op.inputs[0] if is_vector else tf.reshape(each.column, [-1])
        (copy := Copy({each.filled.name: cells})).add(each.steps)
        values.append(tf.cast(copy.of(each.ids), tf.int64))
        blanks.append(tf.equal(cells, each.blank))
    ids = tf.where(tf.concat(blanks, 0), tf.constant(-1, tf.int64), tf.concat(values, 0))
    return tf.range(tf.size(ids)), ids, tf.concat(tf.shape_n(values), 0)


def _part_of(places: tf.Tensor, ends: tf.Tensor) -> tf.Tensor:
    """Is `tf.searchsorted`, without the ops that work out shapes."""
    ends, places = (tf.reshape(each, [1, -1]) for each in (ends, places))
    found = tf.raw_ops.UpperBound(sorted_inputs=ends, values=places, out_type=tf.int64)
    return tf.reshape(found, [-1])


def _swap(old: tf.Tensor, new: tf.Tensor, rewiring: Rewiring) -> tf.Tensor:
    """Also drops the idle reshapes that follow, with the ops that work out their shapes."""
    new = rewiring.swap(old, new)
    for op in users(new, "Reshape"):
        if op.inputs[0] is new and patterns.is_idle_reshape(op):
            _swap(op.outputs[0], new, rewiring)
    return new


def _drop_second_unique(ids: tf.Tensor, rewiring: Rewiring) -> None:
    """An optimizer sums the gradients of repeated ids, and these ids have no repeats."""
    for same in users(ids, "Identity"):
        _drop_second_unique(same.outputs[0], rewiring)
    for unique in users(ids, "Unique"):
        for total in users(unique.outputs[1], "UnsortedSegmentSum"):
            with contextlib.suppress(Mismatch):
                shape, key = patterns.slice_of(total.inputs[2])
                require(key == [0] and made_by(shape, "Shape").inputs[0] is unique.outputs[0])
                require(total.inputs[1] is unique.outputs[1])
                require(not total.control_inputs and not unique.control_inputs)
                rewiring.swap(total.outputs[0], total.inputs[0])
        if not unique.control_inputs:
            rewiring.swap(unique.outputs[0], ids)
