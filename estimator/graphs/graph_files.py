"""The copies of the graph that go to disk: graph.pbtxt, and each checkpoint's MetaGraph."""

from __future__ import annotations

import functools
import json

import tensorflow as tf
from google.protobuf import text_format
from tensorflow.compat import v1

_LARGE_BYTES = 64 << 10


def drop_datasets(graph_def: v1.GraphDef, graph: tf.Graph) -> None:
    """Turns large constants that only feed tf.data into placeholders, or every save holds them."""
    for node in graph_def.node:
        if _is_large(node) and _only_feeds_datasets(graph.get_operation_by_name(node.name)):
            _to_placeholder(node)
    factories = {
        node.attr["dataset_factory"].func.name
        for node in graph_def.node
        if node.op == "OneShotIterator"
    }
    for function in graph_def.library.function:
        if function.signature.name in factories:
            for node in filter(_is_large, function.node_def):
                node.attr["value"].tensor.ClearField("tensor_content")
                node.attr["value"].tensor.ClearField("string_val")


def _is_large(node: v1.NodeDef) -> bool:
    return node.op == "Const" and node.ByteSize() > _LARGE_BYTES


def _only_feeds_datasets(op: tf.Operation) -> bool:
    users = [user for tensor in op.outputs for user in tensor.consumers()]
    return bool(users) and all(
        "Dataset" in user.type or (not user.op_def.is_stateful and _only_feeds_datasets(user))
        for user in users
    )


def _to_placeholder(node: v1.NodeDef) -> None:
    node.op = "Placeholder"
    node.attr["shape"].shape.CopyFrom(node.attr["value"].tensor.tensor_shape)
    del node.attr["value"]


def without_large_values(graph_def: v1.GraphDef) -> v1.GraphDef:
    """Returns a copy for people to look at, in which large constants are empty."""
    slim = v1.GraphDef()
    slim.CopyFrom(graph_def)
    for nodes in [slim.node, *(function.node_def for function in slim.library.function)]:
        for node in filter(_is_large, nodes):
            for field in ("tensor_content", "string_val"):
                node.attr["value"].tensor.ClearField(field)
    return slim


@functools.lru_cache(maxsize=512)
def _text_of(key: str, value: bytes) -> str:
    alone = v1.NodeDef(attr={key: v1.AttrValue.FromString(value)})
    return text_format.MessageToString(alone, indent=2)


def as_text(graph_def: v1.GraphDef) -> bytes:
    """Gives what `text_format` would, several times sooner: most attributes are repeats."""
    rest, lines = v1.GraphDef(), []
    rest.CopyFrom(graph_def)
    for node in rest.node:
        fields = [("name", node.name), ("op", node.op), *(("input", name) for name in node.input)]
        fields += [("device", node.device)] * bool(node.device)
        lines += ["node {\n", *(f"  {key}: {json.dumps(value)}\n" for key, value in fields)]
        for key, value in sorted(node.attr.items()):
            lines.append(_text_of(key, value.SerializeToString(deterministic=True)))
        for key in ("name", "op", "input", "device", "attr"):
            node.ClearField(key)
        lines += [text_format.MessageToString(node, indent=2) if node.ByteSize() else "", "}\n"]
    del rest.node[:]
    return "".join([*lines, text_format.MessageToString(rest)]).encode()


def meta_graph(graph_def: v1.GraphDef, saver: v1.train.Saver) -> bytes:
    exported = v1.train.export_meta_graph(graph_def=graph_def, saver_def=saver.saver_def)
    return exported.SerializeToString()
