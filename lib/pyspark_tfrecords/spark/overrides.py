"""Changing Spark's or Hadoop's settings for a while, from any number of threads."""

import threading
from collections.abc import Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any


@dataclass
class _Setting:
    original: str | None
    requested: list[Any] = field(default_factory=list)


_lock = threading.Lock()
_overridden: dict[tuple[Hashable, str], _Setting] = {}


@contextmanager
def overriding(owner: Hashable, conf: Any, settings: Mapping[str, Any]) -> Iterator[None]:
    """Apply `settings` to `conf`, the configuration of `owner`, until the block ends.

    Where blocks overlap, the least value that any asks for holds, which for a limit suits them all.
    The last to end restores the original.
    """
    with ExitStack() as stack:
        for name, value in settings.items():
            with _lock:
                setting = _overridden.get((owner, name)) or _Setting(conf.get(name, None))
                conf.set(name, str(min([*setting.requested, value])))
                setting.requested.append(value)
                _overridden[owner, name] = setting
            stack.callback(_withdraw, owner, conf, name, value)
        yield


def _withdraw(owner: Hashable, conf: Any, name: str, value: Any) -> None:
    with _lock:
        setting = _overridden[owner, name]
        setting.requested.remove(value)
        if not setting.requested:
            del _overridden[owner, name]
        if (now := min(setting.requested, default=setting.original)) is None:
            conf.unset(name)
        else:
            conf.set(name, str(now))
