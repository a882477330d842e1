"""What each mode does about what is already in the output folder."""

from collections.abc import Sequence

from pyspark_tfrecords.dataset.contents import Contents, inspect
from pyspark_tfrecords.dataset.location import Location
from pyspark_tfrecords.dataset.manifest import Manifest
from pyspark_tfrecords.errors import OutputExistsError, SchemaError, UsageError, abridge
from pyspark_tfrecords.options.output import WriteOptions
from pyspark_tfrecords.records.columns import Column


def check_apart(output: Location, inputs: Sequence[Location]) -> None:
    for location in inputs:
        if output.contains(location) or location.contains(output):
            raise UsageError(
                f"the output {output} overlaps the input {location}. Write to another folder."
            )


def stored_columns(output: Location, options: WriteOptions) -> tuple[Column, ...]:
    """The columns that appended rows must have, for readers that infer types."""
    manifest = inspect(output).manifest if options.mode == "append" else None
    return manifest.columns if manifest else ()


def reason_to_skip(found: Contents, options: WriteOptions) -> str | None:
    return "the output exists" if options.mode == "ignore" and found.exists else None


def base_manifest(found: Contents, options: WriteOptions) -> Manifest | None:
    """The dataset that the run adds to, if any. Raises if the mode may not write here."""
    folder = found.folder
    if options.mode == "error" and found.exists:
        raise OutputExistsError(
            f"{folder} already exists. Choose another folder, or the mode overwrite or append."
        )
    if found.foreign and (options.mode == "overwrite" or found.manifest is None):
        raise OutputExistsError(
            f"{folder} holds more than one TFRecord dataset's files: {abridge(found.foreign, 5)}. "
            "Nothing was changed. Check the path, or move them away."
        )
    if options.mode != "append":
        return None
    if found.unlisted:
        raise OutputExistsError(
            f"cannot append: {folder} holds files that no manifest lists "
            f"({abridge(found.unlisted, 3)}). Write to a new folder, or overwrite this one."
        )
    if base := found.manifest:
        for name in ("record_type", "compression"):
            if (stored := getattr(base, name)) != getattr(options, name):
                raise SchemaError(
                    f"cannot append: {name} is {stored} in {folder} and {getattr(options, name)} "
                    f"in this run. Set it to {stored}, or write to a new folder."
                )
        if missing := found.missing:
            raise SchemaError(
                f"cannot append: {folder} has lost {abridge(missing, 3)}. Restore or overwrite it."
            )
    return base
