"""What a model knows about its table, and how that is kept in model_dir."""

from __future__ import annotations

import dataclasses
import json
import keyword

from model_zoo.tabular import cells


@dataclasses.dataclass(frozen=True)
class Options:
    """What the user says about the files. Each is a flag of the same name."""

    task: str | None = None
    categorical: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    decimal: str | None = None
    encoding: str | None = None

    @property
    def missing_cells(self) -> frozenset[str]:
        return cells.MISSING | {word.lower() for word in self.missing}


@dataclasses.dataclass(frozen=True)
class Column:
    name: str
    is_number: bool
    # The categories or classes. None for a quantity, and for too many categories to list.
    vocabulary: list[str] | None = None
    mean: float = 0.0
    deviation: float = 1.0
    deciles: list[float] = dataclasses.field(default_factory=list)
    has_gaps: bool = False


@dataclasses.dataclass(frozen=True)
class Schema:
    label: Column
    features: list[Column]
    rows: int

    def input_names(self) -> list[str]:
        """Returns the features' names as identifiers: tf.saved_model.load takes no others."""
        names: list[str] = []
        for column in self.features:
            name = "".join(
                c if c.isalnum() and f"a{c}".isidentifier() else "_" for c in column.name
            )
            name = name if name[0].isalpha() else f"column_{name}"
            while name in names or keyword.iskeyword(name):
                name += "_"
            names.append(name)
        return names

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self), indent=1, ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str) -> Schema:
        saved = json.loads(text)
        features = [Column(**column) for column in saved["features"]]
        return cls(Column(**saved["label"]), features, saved["rows"])
