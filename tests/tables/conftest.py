import pytest

from jaxnn.tables.dataset import load_dataset
from jaxnn.tables.layout import Dialect


@pytest.fixture
def load(tmp_path):
    """Loads a table from its text, with no rows held out."""

    def read(text, target="kind", dialect=None, encoding="utf-8", **options):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return load_dataset(
            tmp_path / "table.csv", target, dialect or Dialect(), **{"holdout": 0, **options}
        )

    return read


@pytest.fixture
def encode(tmp_path):
    """The inputs that a dataset's schema gives for another table's text, and the notes."""

    def read(dataset, text):
        (tmp_path / "new.csv").write_bytes(text.encode())
        schema = dataset.schema
        rows, notes = schema.rows_of(schema.read(tmp_path / "new.csv", Dialect()))
        return schema.encoded(rows).x.tolist(), " ".join(notes)

    return read
