from unittest import mock

from helpers import clicks
from pyspark_tfrecords.schema.columns import columns_of
from pyspark_tfrecords.schema.layouts import layout_of
from pyspark_tfrecords.spark.jar import _as_features


def test_no_row_goes_back_to_spark_while_it_is_still_sending():
    table = clicks(1000)
    layout = layout_of(columns_of(table.schema), "Example")
    sent = iter(table.to_batches() * 200)
    answers = _as_features(table.column_names, layout, mock.Mock(), mock.Mock(), sent)
    first = next(answers)
    assert list(sent) == []
    assert 0 < first.num_rows < 200_000
    assert first.num_rows + sum(batch.num_rows for batch in answers) == 200_000
