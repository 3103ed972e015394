"""Finds a text file's encoding."""

from __future__ import annotations

import codecs
import os

from absl import logging

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x1f\x8b": "compressed with gzip",
    b"PAR1": "a Parquet file",
}


def detect(path: str, given: str | None) -> str:
    """Returns an encoding in which the whole file can be read."""
    if not os.path.isfile(path):
        what = "is not a regular file" if os.path.exists(path) else "does not exist"
        raise ValueError(f"{path} {what}. Give the path of a CSV file.")
    with open(path, "rb") as file:
        start = file.read(4096)
    for signature, what in _NOT_TEXT.items():
        if start.startswith(signature):
            raise ValueError(f"{path} is {what}. Save or unpack it as a CSV file.")
    name = next((name for mark, name in _MARKS.items() if start.startswith(mark)), given)
    if name is None and start.count(0) > len(start) // 4:
        name = "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
    problem = _first_problem(path, name or "utf-8")
    if problem is None:
        return name or "utf-8"
    if name is None and not _has_utf_8(path) and _first_problem(path, "cp1252") is None:
        logging.warning(
            "%s is not UTF-8 (%s), so it is read as Windows-1252. If its letters come out wrong, "
            "pass --encoding.",
            path,
            problem,
        )
        return "cp1252"
    raise ValueError(
        f"{path} is not {name or 'UTF-8'}: {problem}. Save it as UTF-8, or name its encoding, as "
        "in --encoding=cp1250."
    )


def _first_problem(path: str, name: str) -> str | None:
    try:
        decoder = codecs.getincrementaldecoder(name)()
    except LookupError:
        raise ValueError(f"--encoding={name} is not an encoding. Try utf-8 or cp1252.") from None
    line = 1
    with open(path, "rb") as file:
        try:
            while block := file.read(1 << 16):
                line += decoder.decode(block).count("\n")
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            line += error.object[: error.start].count(b"\n")
            return f"line {line} has the bytes {error.object[error.start : error.end]!r}"
        except UnicodeError as error:
            return str(error)
    return None


def _has_utf_8(path: str) -> bool:
    """Says whether some line is UTF-8 beyond ASCII, as in a file joined from two encodings."""
    with open(path, encoding="utf-8", errors="replace") as file:
        return any(not line.isascii() and "\ufffd" not in line for line in file)
