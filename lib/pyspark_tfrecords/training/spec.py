"""Parse specs for TensorFlow's own parsers."""

from collections.abc import Mapping, Sequence
from typing import Any

from pyspark_tfrecords.errors import UsageError
from pyspark_tfrecords.options.output import RecordType
from pyspark_tfrecords.tf_support import DTYPES, tensorflow
from pyspark_tfrecords.training.forms import TensorForm, parser_of


def build_spec(forms: Sequence[TensorForm], record_type: RecordType) -> Any:
    """A dict for `tf.io.parse_example`, or a pair of them for `tf.io.parse_sequence_example`."""
    if record_type == "ByteArray":
        raise UsageError("ByteArray records have no features to parse. Use them as they are read.")
    tf = tensorflow()
    context: dict[str, Any] = {}
    sequences: dict[str, Any] = {}
    for form in forms:
        name, arguments, keywords = parser_of(form)
        parser = getattr(tf.io, name)(
            *arguments, tf.as_dtype(DTYPES[form.feature.kind]), **keywords
        )
        (sequences if form.feature.shape == "sequence" else context)[form.feature.name] = parser
    return context if record_type == "Example" else (context, sequences)


def parse_with(
    spec: Mapping[str, Any] | tuple[Mapping[str, Any], ...], records: Any
) -> dict[str, Any]:
    tf = tensorflow()
    if isinstance(spec, Mapping):
        return dict(tf.io.parse_example(records, spec))
    context, sequences, _ = tf.io.parse_sequence_example(records, *spec)
    return dict(context | sequences)
