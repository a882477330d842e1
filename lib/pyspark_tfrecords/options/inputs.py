"""Options for reading an export's input."""

import codecs
import dataclasses
from collections.abc import Mapping
from typing import Any, Literal

from pyspark_tfrecords.errors import UsageError
from pyspark_tfrecords.options.base import (
    FLAG,
    AnyOptions,
    Options,
    Value,
    choice,
    option,
    whole_number,
)
from pyspark_tfrecords.options.output import RecordType
from pyspark_tfrecords.options.reading import PARTITIONS

InputFormat = Literal[
    "parquet", "libsvm", "csv", "json", "orc", "avro", "delta", "hudi", "iceberg", "tfrecord"
]


SPACES = "spaces"  # as a separator: any number of them
_CHARACTER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "none": ""}


def _separator(value: Any) -> str:
    text = (_CHARACTER_NAMES | {SPACES: SPACES}).get(str(value).lower(), str(value))
    is_word = len(text) > 1 and text != SPACES and any(map(str.isalnum, text))
    if is_word or "\r" in text or "\n" in text:
        raise ValueError("Give a character or several, such as ::, or tab, space, spaces or none.")
    return text


def _character(value: Any) -> str:
    text = _CHARACTER_NAMES.get(str(value).lower(), str(value))
    if len(text) > 1 or not text.isascii() or text in ("\r", "\n"):
        raise ValueError("Give one ASCII character, or tab, space or none.")
    return text


def _encoding(value: Any) -> str:
    try:
        "".encode(value)
    except LookupError:
        raise ValueError("Give a name such as utf-16, cp1252 or latin-1.") from None
    return codecs.lookup(value).name


def _settings(value: Any) -> dict[str, str]:
    if isinstance(value, Mapping):
        return dict(value)
    if any("=" not in setting for setting in value):
        raise ValueError("Give name=value.")
    return dict(setting.split("=", 1) for setting in value)


_SPARK_NAMES = {"sep": "separator", "delimiter": "separator", "charset": "encoding"}
CHARACTER = Value("CHAR", _character)
YES_OR_NO = Value("yes|no", FLAG.parse)


class TextOptions(Options):
    """What the flags of the same names, or `--input-option`, tell the reader of a text format."""

    heading = "Text input"
    encoding: str = option("utf-8", Value("NAME", _encoding), "Text files: their encoding.")


class LibsvmFlags(TextOptions):
    index_offset: int = option(
        0, whole_number(-(2**62), 2**62), "libsvm: add this to every index (-1 is Spark's way)."
    )
    label_type: Literal["int64", "float"] | None = option(
        None, choice(Literal["int64", "float"], int="int64"), "libsvm: pin the label's type."
    )


class LibsvmOptions(LibsvmFlags):
    weights: bool | None = option(
        None, YES_OR_NO, "Whether 3:0.5 at the start of a line is label:weight, or a feature."
    )
    multilabel: bool = option(False, YES_OR_NO, "Make labels a list, even if none has several.")


class JsonOptions(TextOptions):
    input_schema: str | None = option(
        None,
        Value("DDL", str),
        'CSV, JSON and TFRecord: pin types, as in "id string, index array<long>".',
    )


class TFRecordOptions(Options):
    input_schema: str | None = option(None, Value("DDL", str), "Pin the types of features.")
    split: str | None = option(None, Value("NAME,...", str), "The splits to read.")
    record_type: RecordType | None = option(None, choice(RecordType), "What the records are.")


class CsvFlags(JsonOptions):
    separator: str | None = option(
        None, Value("TEXT", _separator), "CSV: what stands between cells; also tab, spaces or none."
    )
    quote: str | None = option(None, CHARACTER, "CSV: what encloses cells, or none.")
    header: bool | None = option(None, YES_OR_NO, "CSV: whether a row names the columns.")
    array_separator: str | None = option(
        None, CHARACTER, "CSV: what stands between the values of a list in one cell."
    )


class CsvOptions(CsvFlags):
    escape: str | None = option(None, CHARACTER, "What comes before a quote inside quotes.")
    comment: str | None = option(None, CHARACTER, "Lines that begin with this are skipped.")
    skip_rows: int | None = option(None, whole_number(0, 1000), "Lines above the table.")
    null_value: str | None = option(None, Value("TEXT", str), "A cell that means null.")
    decimal: str | None = option(None, choice(Literal[".", ","]), "The decimal mark.")
    date_format: str | None = option(None, Value("FORMAT", str), "As for strptime: %d/%m/%Y.")

    def __post_init__(self) -> None:
        super().__post_init__()
        quote = '"' if self.quote is None else self.quote
        if any(mark and mark in (self.separator or "") for mark in (quote, self.escape)):
            raise UsageError("the separator cannot also be the quote or the escape.")


class _AnyInput(Options):
    heading = "Input"
    format: InputFormat | None = option(
        None,
        choice(InputFormat, tsv="csv", jsonl="json", libffm="libsvm", tfrecords="tfrecord"),
        "The input's format, where its name and content do not tell.",
    )
    table: str | None = option(None, Value("NAME", str), "Export this table of Spark's catalog.")
    sql: str | None = option(
        None, Value("QUERY", str), "Export this query's result. INPUT, if given, is the view input."
    )
    select: str | None = option(
        None, Value("COL,...", str), "Columns to export: names, or Spark SQL expressions with AS."
    )
    partitions: Mapping[str, tuple[Any, ...]] | None = option(
        None, PARTITIONS, "Read only these column=value sub-folders: dt=A..B, A.., ..B or newest:N."
    )
    where: str | None = option(None, Value("EXPR", str), "Export only rows that match.")
    input_option: dict[str, str] | None = option(
        None, Value("K=V", _settings, repeats=True), "A further setting for the reader."
    )


class InputOptions(CsvFlags, LibsvmFlags, _AnyInput):
    def for_reader(self, reader: type[AnyOptions], name: str) -> AnyOptions:
        """The reader's own options. A flag that it does not have is refused, not ignored."""
        known = {field.name for field in dataclasses.fields(reader)}
        flags = {
            field.name for kind in (CsvFlags, LibsvmFlags) for field in dataclasses.fields(kind)
        }
        given = {name: value for name, value in self.changed().items() if name in flags}
        for flag in given.keys() - known:
            raise UsageError(f"--{flag.replace('_', '-')} does not apply to {name} input.")
        more = (self.input_option or {}).items() if known else ()
        return reader.parse({_SPARK_NAMES.get(key.lower(), key): v for key, v in more} | given)
