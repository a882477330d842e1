"""The names in a dataset's folder."""

import hashlib
import re
import secrets

from pyspark_tfrecords.options.output import Compression

MANIFEST = "_manifest.json"
SUCCESS = "_SUCCESS"
RUNS = "_runs"  # above partitions: a staging folder with the markers of each run
KEPT = "_kept"  # a folder with the earlier versions of a dataset
RUN_MARKER = "_RUN"  # in a staging folder, so that it exists on stores that have no folders
FAILED_MARKER = "_FAILED"  # in a staging folder: the run has failed, and its tasks may stop
JOURNAL = "_JOURNAL"  # in a staging folder: the files that the run moves in and replaces
TABLE_LOGS = ("_delta_log", "_spark_metadata", ".hoodie")  # these mark a folder as another's

_STAGING_PREFIX = "_staging-"
_SUFFIXES = {"gzip": ".gz", "zlib": ".zlib", "none": ""}
_TOKEN = r"[0-9a-f]{16}"
_OURS = re.compile(rf"(?:part-r-\d+|_rejects)-({_TOKEN})\.(?:tfrecord(?:\.gz|\.zlib)?|jsonl)")
_KEPT_FILE = re.compile(r"[0-9a-f]{32}\.(shard|version)")
_PART = re.compile(r"part-[\w-]+(\.c\d+)?(\.tfrecords?)?(\.(gz|zlib|deflate|snappy|bz2|lz4|zst))?")
_HADOOP_FILE = re.compile(r"\.(part-|_).+\.crc|_temporary|_(started|committed)_\w+")


def new_token() -> str:
    return secrets.token_hex(8)


def shard_name(number: int, token: str, compression: Compression) -> str:
    return f"part-r-{number:05d}-{token}.tfrecord{_SUFFIXES[compression]}"


def rejects_name(token: str) -> str:
    return f"_rejects-{token}.jsonl"


def staged_name(task: int) -> str:
    """A staged shard's name: unique to each attempt, and neither `part-*` nor `*.gz`."""
    return f"task-{task:05d}-{new_token()}.staged"


def returned_name(path: str) -> str:
    """The name in its staging folder of a file that another run has taken out of the dataset."""
    return f"returned-{path.replace('/', '-')}.staged"


def kept_shard(path: str) -> str:
    """Where a shard goes once it is replaced. No glob for shards, such as `*/part-*`, fits it."""
    return f"{KEPT}/{_digest(path)}.shard"


def kept_manifest(token: str) -> str:
    return f"{KEPT}/{_digest(token)}.version"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def is_kept(name: str) -> bool:
    return bool(_KEPT_FILE.fullmatch(name))


def staging_name(token: str) -> str:
    return _STAGING_PREFIX + token


def staging_token(name: str) -> str | None:
    return name.removeprefix(_STAGING_PREFIX) if re.fullmatch(staging_name(_TOKEN), name) else None


def intent_name(token: str) -> str:
    return f"_publishing-{token}"


def is_intent(name: str) -> bool:
    return bool(re.fullmatch(intent_name(_TOKEN), name))


def token_of(path: str) -> str | None:
    """The run that wrote a published file, if it is one of ours."""
    match = _OURS.fullmatch(path.rpartition("/")[2])
    return match[1] if match else None


def is_part(name: str) -> bool:
    """Whether a connector could have named a shard so. An index or a backup has another ending."""
    return bool(_PART.fullmatch(name))


def is_hadoop_file(name: str) -> bool:
    return bool(_HADOOP_FILE.fullmatch(name))


def is_reserved(name: str) -> bool:
    """Whether a dataset may have a file of its own by this name."""
    return name in (MANIFEST, SUCCESS) or bool(token_of(name))
