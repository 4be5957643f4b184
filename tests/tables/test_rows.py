"""Each row of a file is one row of inputs, in its place, or an error names its line."""

import csv
import io
import re

import numpy as np
import pandas as pd
import pytest

from jaxnn.tables.layout import Dialect, Expected
from jaxnn.tables.reading import read_table

ROWS = "".join(f"{n}.5,{n % 3},{n * n}\n" for n in range(5))  # The inputs' medians are 1 and 4.


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a\n""\n7\n8\n""\n', [1, 7, 8, 1]),
        ("a\n\n7\n\n8\n\n", [1, 7, 1, 8, 1]),
        ("a\n\n\n", [1, 1]),
        ("a\n7,5\n8,25\n", [7.5, 8.25]),
        ("id,a\n,\n1,7\n\n,\n", [1, 7, 1]),
    ],
)
def test_empty_rows_keep_their_places(load, encode, text, expected):
    dataset = load("y,a,b\n" + ROWS, "y", ignore=["b"])
    assert encode(dataset, text)[0] == [[value] for value in expected]


def test_blank_lines_between_rows_are_counted(load, encode):
    x, notes = encode(load("y,a,b\n" + ROWS, "y"), "a,b\n1,2\n\n \n3,4\n\n")
    assert (x, notes) == ([[1, 2], [3, 4]], "Skipped blank lines: 2, the first on line 3.")


def test_one_column_of_labels_with_spaces(load, encode):
    dataset = load("town,y\nNew York,1.5\nSan Jose,2.5\n", "y")
    assert encode(dataset, "town\nSan Jose\nNew York\nSan Jose\n")[0] == [[1], [0], [1]]
    dataset = load("New York,1.5\nSan Jose,2.5\n", "2")
    assert encode(dataset, "San Jose\nNew York\n")[0] == [[1], [0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,t,T\n1,10,5\n12,7\n3,10,5\n", "line 3: fewer fields"),
        ("id,t,T\n12,7\n", "line 2: fewer fields"),
        ("t,T,y\n1,1,\n2,500,1,\n3,3,\n", "line 3: more fields"),
        ("t,T,y\n2,500,1,\n3,3,\n", "line 2: more fields"),
        ("t\n1\n2\n", "no column 'T'"),
    ],
)
def test_fields_never_shift(load, encode, text, message):
    with pytest.raises(ValueError, match=message):
        encode(load("y,t,T\n" + ROWS, "y"), text)


def test_rows_without_a_header_are_placed_by_their_count(load, encode):
    dataset = load(ROWS, "1")
    assert encode(dataset, "100,7,\n100,8,9\n")[0] == [[7, 4], [8, 9]]
    assert encode(dataset, "7,\n")[0] == [[7, 4]]
    assert encode(dataset, "2,3\n")[0] == [[2, 3]]
    with pytest.raises(ValueError, match="line 1: the empty last field could be a gap"):
        encode(dataset, "100,7,\n")


PIECES = [
    "a",
    "Zoë",
    "NA",
    "007",
    "1.5",
    "-3",
    "#",
    "'",
    '"',
    ",",
    ";",
    "\t",
    "|",
    " ",
    "\n",
    "\r\n",
]
WRITERS = ["pandas", "excel", "excel-tab", "unix", "quoted semicolons", "bars"]


def random_table(random):
    """Names, and rows of text in which the first column holds numbers."""
    pieces = PIECES[: random.choice([8, len(PIECES)])]  # Some tables need no quotes.
    names = [f"c{at}" for at in range(random.integers(1, 6))]

    def cell(at):
        if at == 0:
            return repr(random.normal()) if random.random() < 0.9 else ""
        return "".join(random.choice(pieces, random.integers(4)))

    rows = [[cell(at) for at in range(len(names))] for _ in range(random.integers(1, 12))]
    order = random.permutation(len(names))
    return [names[at] for at in order], [[row[at] for at in order] for row in rows]


def written(names, rows, writer):
    if writer == "pandas":
        return pd.DataFrame(rows, columns=names).to_csv(index=False)
    options = {
        "quoted semicolons": {"delimiter": ";", "quoting": csv.QUOTE_ALL},
        "bars": {"delimiter": "|"},
    }
    file = io.StringIO()
    csv.writer(file, **options.get(writer, {"dialect": writer})).writerows([names, *rows])
    return file.getvalue()


@pytest.mark.long
@pytest.mark.parametrize("writer", WRITERS)
def test_random_tables_come_back_cell_for_cell(tmp_path, writer):
    random, path, doubted = np.random.default_rng(WRITERS.index(writer)), tmp_path / "t.csv", 0
    for _ in range(60):
        names, rows = random_table(random)
        path.write_bytes(written(names, rows, writer).encode())
        try:
            table = read_table(path, Dialect(decimal="."), Expected(["c0"]))
        except ValueError as error:
            assert re.search(r"line \d+: a quote opens a cell", str(error))
            table = read_table(path, Dialect(decimal=".", quotes=True), Expected(["c0"]))
            doubted += 1
        assert table.names == names
        assert table.text(names).to_numpy().tolist() == [[c.strip() for c in row] for row in rows]
        numbers = [float(row[names.index("c0")] or "nan") for row in rows]
        np.testing.assert_array_equal(table.read(["c0"])["c0"], numbers)
    assert doubted <= 2
