"""S3. Arrow streams the data; boto3 does what Arrow cannot do, or only with rights to the bucket.

Arrow has no conditional put, and leaves a marker object at every ancestor of what it makes, moves
or deletes.
"""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from pyarrow import fs as arrow_fs

from pyspark_tfrecords.errors import UsageError
from pyspark_tfrecords.storage.location import Entry, Location, Versioned
from pyspark_tfrecords.tasks import IO_THREADS, overlap_io

_DELETES_PER_REQUEST = 1000
_ALGORITHMS = {
    "AES256": "AES256",
    "SSE-S3": "AES256",
    "SSE-KMS": "aws:kms",
    "DSSE-KMS": "aws:kms:dsse",
}
_CONFLICTS = ("PreconditionFailed", "ConditionalRequestConflict")


@dataclass(frozen=True, repr=False)
class Access:
    """Settled on the driver and carried to the tasks. With no keys, each machine finds its own."""

    endpoint: str | None
    region: str
    key: str | None
    secret: str | None
    token: str | None
    attempts: int
    encryption: str | None
    encryption_key: str | None


def access_for(bucket: str, hadoop: Callable[[str], str | None]) -> Access:
    """How to reach a bucket: by Hadoop's `fs.s3a.*` settings where set, else AWS's own."""

    def setting(*names: str) -> str | None:
        keys = (f"fs.s3a.{scope}{name}" for scope in (f"bucket.{bucket}.", "") for name in names)
        return next(filter(None, map(hadoop, keys)), None)

    algorithm = setting("encryption.algorithm", "server-side-encryption-algorithm")
    if algorithm and algorithm not in _ALGORITHMS:
        raise UsageError(
            f"Spark's settings ask for {algorithm} encryption on S3, which we cannot do. "
            "Use SSE-KMS or AES256, as the bucket's default encryption."
        )
    if "AssumedRole" in (setting("aws.credentials.provider") or ""):
        raise UsageError(
            "we cannot assume a role through fs.s3a settings. Name it in an AWS profile instead."
        )
    standard_endpoint, standard_region = _standard_settings()
    endpoint = setting("endpoint") or standard_endpoint
    if endpoint and "://" not in endpoint:
        endpoint = (
            f"{'http' if setting('connection.ssl.enabled') == 'false' else 'https'}://{endpoint}"
        )
    region = setting("endpoint.region") or (standard_region if endpoint else _region_of(bucket))
    return Access(
        endpoint=endpoint,
        region=region or "us-east-1",
        key=setting("access.key"),
        secret=setting("secret.key"),
        token=setting("session.token"),
        attempts=int(os.environ.get("AWS_MAX_ATTEMPTS", "8")),
        encryption=_ALGORITHMS.get(algorithm or ""),
        encryption_key=setting("encryption.key", "server-side-encryption.key"),
    )


def _standard_settings() -> tuple[str | None, str | None]:
    from botocore.session import Session

    session = Session()
    with _as_os_error("S3"):
        profile = session.get_scoped_config()
        service = session.full_config.get("services", {}).get(profile.get("services"), {})
    endpoints = (
        *map(os.environ.get, ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")),
        *(section.get("endpoint_url") for section in (service.get("s3", {}), profile)),
    )
    region = os.environ.get("AWS_REGION") or session.get_config_variable("region")
    return next(filter(None, endpoints), None), region


@functools.cache
def _region_of(bucket: str) -> str:
    return str(arrow_fs.resolve_s3_region(bucket))


@functools.cache
def _filesystem(access: Access) -> Any:
    return arrow_fs.S3FileSystem(
        access_key=access.key,
        secret_key=access.secret,
        session_token=access.token,
        region=access.region,
        endpoint_override=access.endpoint,
        connect_timeout=10,
        request_timeout=60,
        retry_strategy=arrow_fs.AwsStandardS3RetryStrategy(max_attempts=access.attempts),
    )


@functools.cache
def _client(access: Access) -> Any:
    import boto3
    from botocore.config import Config

    config = Config(
        retries={"mode": "standard", "total_max_attempts": access.attempts},
        connect_timeout=10,
        max_pool_connections=2 * IO_THREADS,
        s3={"addressing_style": "path" if access.endpoint else "auto"},
    )
    session = boto3.Session(access.key, access.secret, access.token, access.region)
    return session.client("s3", endpoint_url=access.endpoint, config=config)


class S3Error(OSError):
    code = ""


@contextmanager
def _as_os_error(place: object) -> Iterator[None]:
    """Raise botocore's errors as OSError, by code alone: their messages can hold a key."""
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except (BotoCoreError, ClientError) as error:
        code = getattr(error, "response", None) and error.response["Error"].get("Code")
        if code == "NoSuchKey":
            raise FileNotFoundError(f"{place} does not exist.") from None
        failure = S3Error(
            f"{place}: AWS Error {code or type(error).__name__}. Check that S3 can be reached, and "
            "the bucket, the credentials and their rights."
        )
        failure.code = code or ""
        raise failure from None


@dataclass(frozen=True)
class S3Location(Location):
    """`path` is bucket/key."""

    access: Access = field(kw_only=True, compare=False, repr=False)
    moves_by_copying: ClassVar[bool] = True

    @classmethod
    def of(cls, scheme: str, path: str, access: Access) -> Self:
        return cls(path, f"{scheme}://", _filesystem(access), access=access)

    @property
    def _bucket(self) -> str:
        return self.path.partition("/")[0]

    @property
    def _key(self) -> str:
        return self.path.partition("/")[2]

    @property
    def _folder_key(self) -> str:
        return f"{self._key}/".lstrip("/")

    def _call(self, operation: str, **arguments: Any) -> Any:
        with _as_os_error(self):
            return getattr(_client(self.access), operation)(Bucket=self._bucket, **arguments)

    def _pages(self, operation: str, **arguments: Any) -> list[Any]:
        with _as_os_error(self):
            paginator = _client(self.access).get_paginator(operation)
            return list(
                paginator.paginate(Bucket=self._bucket, Prefix=self._folder_key, **arguments)
            )

    def canonical(self) -> str:
        return f"s3://{self.path}"

    def stat(self) -> Entry | None:
        try:
            return super().stat()
        except OSError as error:
            if "ACCESS_DENIED" not in str(error):
                raise
            # Rights to `out/*` do not cover a look at the object `out`.
            return Entry(self.name, None) if self.entries() else None

    def entries(self) -> list[Entry]:
        found, skip = [], len(self._folder_key)
        for page in self._pages("list_objects_v2", Delimiter="/"):
            found += [Entry(o["Key"][skip:], o["Size"]) for o in page.get("Contents", ())]
            found += [Entry(p["Prefix"][skip:-1], None) for p in page.get("CommonPrefixes", ())]
        real = (entry for entry in found if entry.name and not entry.name.endswith("_$folder$"))
        return sorted(real, key=lambda entry: entry.name)

    def read_versioned(self) -> Versioned | None:
        with suppress(FileNotFoundError), _as_os_error(self):
            response = self._call("get_object", Key=self._key)
            return Versioned(response["Body"].read(), response["ETag"])
        return None

    def write(self, data: bytes) -> None:
        self._check_encryption(self._call("put_object", Key=self._key, Body=data))

    def _check_encryption(self, response: dict[str, Any]) -> None:
        """Raise unless the bucket applied the encryption that Spark would; Arrow cannot ask.

        A run's first write is an empty marker, so this is known before any row is stored.
        """
        wanted, key = self.access.encryption, self.access.encryption_key
        right_key = wanted == "AES256" or response.get("SSEKMSKeyId", "").endswith(key or "")
        if wanted and not (response.get("ServerSideEncryption") == wanted and right_key):
            raise UsageError(
                f"Spark's fs.s3a settings ask for {wanted} encryption, and the bucket "
                f"{self._bucket} does not apply it, with that key, by itself. Make it the bucket's "
                "default encryption."
            )

    def replace_if(self, expected: Versioned | None, data: bytes, scratch: Self) -> bool:
        condition = {"IfMatch": expected.version} if expected else {"IfNoneMatch": "*"}
        try:
            self._call("put_object", Key=self._key, Body=data, **condition)
        except FileNotFoundError:
            return False
        except S3Error as error:
            if error.code == "NotImplemented":  # an older store: one writer at a time
                return super().replace_if(expected, data, scratch)
            if error.code not in _CONFLICTS:
                raise
            now = self.read_versioned()  # a retry fails against its own first attempt
            return now is not None and now.data == data
        return True

    def move(self, target: Self) -> None:
        """A copy on the server. The original goes with its staging folder."""
        source = {"Bucket": self._bucket, "Key": self._key}
        target._call("copy_object", Key=target._key, CopySource=source)

    def make_folder(self) -> None:
        """There are no folders."""

    def delete(self, names: Sequence[str]) -> None:
        def delete_some(start: int) -> None:
            some = names[start : start + _DELETES_PER_REQUEST]
            objects = [{"Key": self._folder_key + name} for name in some]
            response = self._call("delete_objects", Delete={"Objects": objects, "Quiet": True})
            for error in response.get("Errors", ()):
                raise S3Error(
                    f"{self._bucket}/{error['Key']} was not deleted: AWS Error {error['Code']}."
                )

        overlap_io(delete_some, range(0, len(names), _DELETES_PER_REQUEST))

    def delete_tree(self) -> None:
        keys = (
            o["Key"] for page in self._pages("list_objects_v2") for o in page.get("Contents", ())
        )
        self.delete([key[len(self._folder_key) :] for key in keys])
        with suppress(OSError):  # a killed task's upload; listing those takes a right of its own
            for page in self._pages("list_multipart_uploads"):
                for upload in page.get("Uploads", ()):
                    self._call(
                        "abort_multipart_upload", Key=upload["Key"], UploadId=upload["UploadId"]
                    )
