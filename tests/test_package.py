import importlib
import inspect
import pkgutil

import pyspark_tfrecords as tfr


def test_no_module_hides_a_public_name():
    for module in pkgutil.iter_modules(tfr.__path__):
        importlib.import_module(f"{tfr.__name__}.{module.name}")
    assert [name for name in tfr.__all__ if inspect.ismodule(getattr(tfr, name))] == []
