"""A quick job that finds executors which could not do their share, before any heavy work."""

import pickle
from collections.abc import Callable

from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from pyspark_tfrecords.errors import InfrastructureError, abridge


def probe(tasks: DataFrame, check: Callable[[], None]) -> None:
    """Run `check` in each partition of `tasks`."""
    payload = pickle.dumps(check)

    # This travels as code and uses the standard library alone, since ours may be missing there.
    def attempt(_: int) -> str | None:
        import pickle
        import socket
        import sys
        import time

        time.sleep(0.2)  # so that one quick executor does not take every task
        try:
            import pandas  # noqa: F401 - mapInArrow needs it

            pickle.loads(payload)()
        except ImportError as error:
            return (
                f"{socket.gethostname()}: {sys.executable} cannot import {error.name}. Install "
                "pyspark-tfrecords there, or ship it with --archives (see `make dist`)."
            )
        except Exception as error:
            return f"{socket.gethostname()}: {error}"
        return None

    results = tasks.select(sql.udf(attempt, "string", useArrow=False)("id")).collect()
    if failures := dict.fromkeys(row[0] for row in results if row[0]):
        raise InfrastructureError(f"executors are not ready. {abridge(failures, 3)}")
