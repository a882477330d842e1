"""What each mode does about what is already in the output folder."""

from pyspark_tfrecords.dataset.contents import Contents
from pyspark_tfrecords.dataset.manifest import Manifest, SplitRule, split_flags
from pyspark_tfrecords.errors import OutputExistsError, SchemaError, abridge
from pyspark_tfrecords.options.output import WriteOptions


def split_rule(options: WriteOptions) -> SplitRule | None:
    return SplitRule(dict(options.split), options.split_by) if options.split else None


def reason_to_skip(found: Contents, options: WriteOptions) -> str | None:
    """Why the run leaves the folder alone, if it does. Overwrite, which repairs, always runs."""
    may_skip = options.run_id and options.mode != "overwrite"
    commits = found.manifest.commits if found.manifest and may_skip else ()
    if any(commit.run_id == options.run_id for commit in commits):
        return f'the run "{options.run_id}" is already published'
    return "the output exists" if options.mode == "ignore" and found.exists else None


def check_can_keep(found: Contents, keep: int | None) -> None:
    if keep and found.unlisted and found.manifest is None:
        raise OutputExistsError(
            f"the files in {found.folder} have no manifest, so they cannot be kept as a version. "
            "Nothing was changed. Give them one with `tfrecords rewrite`, or leave keep out."
        )


def base_manifest(found: Contents, options: WriteOptions) -> Manifest | None:
    """The dataset that the run adds to, if any. Raises if the mode may not write here."""
    folder = found.folder
    if options.mode == "error" and found.exists:
        raise OutputExistsError(
            f"{folder} already exists. Choose another folder, or the mode overwrite or append."
        )
    if found.foreign and (options.mode == "overwrite" or found.live is None):
        raise OutputExistsError(
            f"{folder} holds more than a TFRecord dataset: {abridge(found.foreign, 5)}. "
            "Nothing was changed. Check the path, or move them away."
        )
    check_can_keep(found, options.keep)
    if options.mode != "append":
        return None
    if found.unlisted:
        raise OutputExistsError(
            f"cannot append: {folder} holds files that no manifest lists "
            f"({abridge(found.unlisted, 3)}). Write to a new folder, or overwrite this one."
        )
    if base := found.live:
        for name in ("record_type", "compression"):
            if (stored := getattr(base, name)) != getattr(options, name):
                raise SchemaError(
                    f"cannot append: {name} is {stored} in {folder} and {getattr(options, name)} "
                    f"in this run. Set it to {stored}, or write to a new folder."
                )
        if (stored := split_flags(base.split)) != split_flags(split_rule(options)):
            raise SchemaError(f"cannot append: {folder} was written with {stored}. Do the same.")
        if missing := found.missing:
            raise SchemaError(
                f"cannot append: {folder} has lost {abridge(missing, 3)}. Restore or overwrite it."
            )
    return base
