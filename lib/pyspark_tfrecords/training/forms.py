"""The tensor that each feature becomes. No TensorFlow is needed to decide, or to print it."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from pyspark_tfrecords.errors import UsageError, suggest
from pyspark_tfrecords.options.reading import ListForm, SpecOptions
from pyspark_tfrecords.schema.features import Feature
from pyspark_tfrecords.tf_support import DTYPES


class TensorForm(NamedTuple):
    feature: Feature
    tensor: Literal["dense"] | ListForm
    shape: tuple[int, ...] = ()  # of a row of a dense tensor
    default: Any = None


def forms_of(features: Sequence[Feature], rows: int, options: SpecOptions) -> list[TensorForm]:
    """Choose the tensor for each feature. The features were observed in `rows` rows."""
    defaults: Mapping[str, Any] = options.defaults or {}
    scalars = {feature.name: feature for feature in features if feature.shape == "scalar"}
    for name in defaults.keys() - scalars.keys():
        raise UsageError(f'defaults names "{name}", which is no scalar. {suggest(name, scalars)}')
    forms = []
    for feature in features:
        everywhere = feature.present == rows
        if feature.name in defaults:
            forms.append(
                TensorForm(feature, "dense", (), _default(feature, defaults[feature.name]))
            )
        elif feature.shape == "scalar" and everywhere:
            forms.append(TensorForm(feature, "dense"))
        elif feature.shape == "scalar" and options.lists == "padded":
            raise missing_value(feature, rows)
        elif (
            (options.lists, feature.shape) == ("padded", "list")
            and everywhere
            and 0 < feature.min_length == feature.max_length
        ):
            forms.append(TensorForm(feature, "dense", (feature.max_length,)))
        else:  # a scalar that some rows lack is a list of none or one
            forms.append(TensorForm(feature, options.lists))
    return forms


def missing_value(feature: Feature, rows: int) -> UsageError:
    return UsageError(
        f'"{feature.name}" is missing from {rows - feature.present:,} of {rows:,} rows. Say what '
        f'stands in for it, as in defaults={{"{feature.name}": ...}}, or leave it out.'
    )


def _default(feature: Feature, value: Any) -> Any:
    types = {"bytes": (str, bytes), "int64": (int, np.integer), "float": (int, float, np.number)}
    if not isinstance(value, types[feature.kind]):
        raise UsageError(f'the default of "{feature.name}" must be {feature.kind}, not {value!r}.')
    if feature.kind == "float":
        return float(value)  # type: ignore[arg-type]
    return value.encode() if isinstance(value, str) else value


def parser_of(form: TensorForm) -> tuple[str, list[Any], dict[str, Any]]:
    """The class in `tf.io` that parses this form, with its arguments but for the dtype."""
    if form.tensor == "dense":
        default = {} if form.default is None else {"default_value": form.default}
        return "FixedLenFeature", [list(form.shape)], default
    if form.tensor == "sparse":
        return "VarLenFeature", [], {}
    if form.tensor == "padded" and form.feature.shape != "sequence":
        return "FixedLenSequenceFeature", [[]], {"allow_missing": True}
    return "RaggedFeature", [], {}


def spec_source(forms: Sequence[TensorForm]) -> str:
    """The forms as Python, ready to paste."""

    def line(form: TensorForm) -> str:
        name, arguments, keywords = parser_of(form)
        listed = [*map(repr, arguments), f"tf.{DTYPES[form.feature.kind]}"]
        listed += (f"{key}={value!r}" for key, value in keywords.items())
        return f"    {form.feature.name!r}: tf.io.{name}({', '.join(listed)}),\n"

    context = "".join(line(form) for form in forms if form.feature.shape != "sequence")
    if not (sequences := "".join(line(form) for form in forms if form.feature.shape == "sequence")):
        return f"feature_description = {{\n{context}}}"
    return f"context_features = {{\n{context}}}\nsequence_features = {{\n{sequences}}}"
