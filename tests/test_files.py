"""Files as people save them give what the clean file gives, or a message that says what to do."""

import gzip
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tldb
from tldb.cli import main

CLEAN = "id,name,day,total\n007,Zoë,2024-01-31,1234.5\n120,Ann Lee,2024-02-01,-2\n"
COLUMNS = ["id", "name", "day", "total"]
ROWS = [("007", "Zoë", date(2024, 1, 31), 1234.5), ("120", "Ann Lee", date(2024, 2, 1), -2.0)]
GERMAN = "id;name;day;total\n007;Zoë;31.01.2024;1.234,5\n120;Ann Lee;01.02.2024;-2\n"
SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", ", "),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,,\n,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "an empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "title": "Sales\n" + CLEAN,
    "padded title": "Sales,,,\n,,,\n" + CLEAN,
    "title of two lines": '"Sales\nin 2024"\r\n' + CLEAN.replace("\n", "\r\n"),
    "notes": "Exported,2024-03-01\nBy,Ann\n\n" + CLEAN,
    "a line for Excel": "sep=;\n" + GERMAN,
    "german": GERMAN,
    "german with a title": "Sales, all shops\n" + GERMAN,
    "american": 'id,name,day,total\n007,Zoë,1/31/2024,"1,234.50"\n120,Ann Lee,2/1/2024,-2\n',
    "french": "id;name;day;total\n007;Zoë;31/01/2024;1\u202f234,5\n120;Ann Lee;01/02/2024;−2\n",
    "named months": "id,name,day,total\n007,Zoë,31 January 2024,1234.5\n120,Ann Lee,01-FEB-2024,-2\n",
}


def query(tmp_path, content, name="t.csv", program="", asked="t", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tldb.Program(program).query(asked, tldb.connect(tmp_path / name, **options))


def typed(rows):
    return [[(type(cell), cell) for cell in row] for row in rows]


@pytest.mark.parametrize("way", SAVED)
def test_each_way_to_save_a_table_gives_the_same_rows(tmp_path, way):
    result = query(tmp_path, SAVED[way])
    assert (list(result.columns), typed(result.rows())) == (COLUMNS, typed(ROWS))


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("id\n123456789012345678901\n", [(Decimal(123456789012345678901),)]),
        ("phone\n+4915112345678\n", [("+4915112345678",)]),
        ("host\n192.168.100.200\n", [("192.168.100.200",)]),
        ("day\n01/02/2024\n", [("01/02/2024",)]),
        ("day\n2024-02-30\n", [("2024-02-30",)]),
        ("day\n31/01/2024\n01/31/2024\n", [("01/31/2024",), ("31/01/2024",)]),
        ("a,b\n01/02/2024,13/02/2024\n", [(date(2024, 2, 1), date(2024, 2, 13))]),
        ("at\n2024-02-01 10:00:00\n", [(datetime(2024, 2, 1, 10),)]),
        (
            "at\n1/13/2024 12:05 AM\n1/13/2024 13:00:00.5\n",
            [(datetime(2024, 1, 13, 0, 5),), (datetime(2024, 1, 13, 13, 0, 0, 500000),)],
        ),
        ("at\n2024-02-01T10:00:00+01:00\n", [(datetime(2024, 2, 1, 9, tzinfo=UTC),)]),
        ("a,b\n#1,2\nx,NA\n", [("#1", 2), ("x", None)]),
        ('a,b\n1,"x;y\nx;y\nx;y\nx;y"\n', [(1, "x;y\nx;y\nx;y\nx;y")]),
        ("a\n5 Market 2024\n", [("5 Market 2024",)]),
        ("a,b\nNA,\n", [("NA", None)]),
        ("price\n2\n1,5\n3,5\n", [(1.5,), (2.0,), (3.5,)]),
        ("a;b\n1.200;0,5\n", [(1200, 0.5)]),
        ("a,b\n1.200,x\n", [(1.2, "x")]),
        ('a,b\n1.200,"1,2"\n', [("1.200", 1.2)]),
        ("name\nAnn\nLee, Bo\n", [("Ann",), ("Lee, Bo",)]),
        ('n\n1\n\n""\n\n', [(1,), (None,)]),
        ("a,b\n\nx,y\nz,2\n", [("x", "y"), ("z", "2")]),
        (",a\n0,5\n", [(0, 5)]),
        ("country,2020,2021\nPeru,1,2\n", [("Peru", 1, 2)]),
        ('"a\nb",c\r\n1,"x ""y"""\r\n', [(1, 'x "y"')]),
    ],
)
def test_values_arrive_as_they_were_meant(tmp_path, content, rows):
    assert typed(query(tmp_path, content).rows()) == typed(rows)


@pytest.mark.parametrize(
    ("usual", "last", "values"),
    [
        ("1", "1.5", [1.0, 1.5]),
        ("1", "01", ["01", "1"]),
        ("", "7", [7, None]),
        ("1,200", "1,25", [1.2, 1.25]),
        ("01/02/2024", "01/13/2024", [date(2024, 1, 2), date(2024, 1, 13)]),
        ("01/02/2024", "13/01/2024", [date(2024, 1, 13), date(2024, 2, 1)]),
    ],
)
def test_the_last_row_can_decide_a_type(tmp_path, usual, last, values):
    result = query(tmp_path, "k;v\n" + f"x;{usual}\n" * 30_000 + f"x;{last}\n")
    assert typed(result.rows()) == typed(("x", value) for value in values)


@pytest.mark.parametrize(
    ("content", "message", "options", "rows"),
    [
        ("v\n01/02/2024\n", "--dates day-first", {"dates": "day-first"}, [(date(2024, 2, 1),)]),
        ("v\n01.02.2024\n", "--dates month-first", {"dates": "month-first"}, [(date(2024, 1, 2),)]),
        ("v\n31/01/24\n", "--dates", {"dates": "day-first"}, [(date(2024, 1, 31),)]),
        ("v;w\n1.200;x\n", "--decimal", {"decimal": ","}, [(1200,)]),
        ('v,w\n"1,200",x\n', "--decimal", {"decimal": ","}, [(1.2,)]),
        ('v,w\n"1,200",x\n', "--decimal", {"decimal": "."}, [(1200,)]),
        ("v,w;z\nx,y;z\n", "--separator", {"separator": ","}, [("x",)]),
        ("v\nLee, Bo\nRay, Al\n", "--header-line 1", {"header_line": 1}, [("Lee, Bo",), ("Ray, Al",)]),
        ("v,2\n1,2\n3,4\n", None, {"header_line": 1}, [(1,), (3,)]),
        ("v\n€\n".encode("cp1252"), "--encoding", {"encoding": "cp1252"}, [("€",)]),
        ("v\né\n".encode("utf-16"), "--encoding", {"encoding": "utf-16"}, [("é",)]),
        ("v\nx\n".encode("utf-16-le"), "--encoding", {"encoding": "utf-16-le"}, [("x",)]),
        ("v\n120\n", None, {"as_text": "V"}, [("120",)]),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(tmp_path, content, message, options, rows):
    program = "Ordered(v) :- t(v: v), v <= v"
    if message:
        with pytest.raises(tldb.Error, match=message):
            query(tmp_path, content, program=program, asked="Ordered")
    assert query(tmp_path, content, program=program, asked="Ordered", **options).rows() == rows


def test_a_first_row_of_data_is_not_taken_for_a_header(tmp_path):
    with pytest.raises(tldb.Error, match=r"(?s)line 1 looks like data.*--header-line"):
        query(tmp_path, "0,1\n1,2\n")
    assert query(tmp_path, "0,1\n1,2\n", header_line=0).rows() == [(0, 1), (1, 2)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "Title\n\na,b\n1,2\n3,4,5\n6,7\n", "line 5 has more fields"),
        ("t.csv", "a,b\n1,2\n3\n6,7\n", "line 3 has fewer fields"),
        ("t.csv", 'a,b\n1,"x\n2,y\n', "line 2 has a quote"),
        ("t.csv", 'a,b\n1,"x\n2,"y"\n3,z\n', "line 2 has a quote"),
        ("t.csv", b"a,b\n" + b"1,x\n" * 9000 + b"1,\xe9\n", "not utf-8 text"),
        ("t.csv", "\n", "it is empty"),
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:-12], "ended before"),
        ("t.jsonl", '{"a": 1}\n{"a": \n{"a": 3}\n', "record 2 is not a JSON object"),
        ("t.jsonl", '{"a": 1}\n[2]\n', "not a JSON object"),
        ("t.xlsx", "a,b\n", "not a readable workbook"),
    ],
    ids=range(10),
)
def test_a_file_that_cannot_be_read_whole_is_refused(tmp_path, name, content, message):
    with pytest.raises(tldb.Error, match=f"cannot read .*{name}: .*{message}"):
        query(tmp_path, content, name)


def test_text_among_numbers_is_named_by_its_row(tmp_path):
    with pytest.raises(tldb.Error, match="row 501 has 'about 3'"):
        query(tmp_path, "v\n" + "1\n" * 500 + "about 3\n", program="S = v :- t(v)", asked="S")


def test_a_file_without_rows_joins_with_any_type(tmp_path):
    (tmp_path / "banned.csv").write_text("id\n")
    program = tldb.Program("Free(x) :- user(x), not banned(x)")
    assert program.query("Free", [tmp_path, {"user": {"id": [1, 2]}}]).rows() == [(1,), (2,)]


@pytest.mark.parametrize(
    "options", [{"encoding": "utf-9"}, {"separator": ";;"}, {"header_line": -1}, {"dates": "dmy"}, {"sep": ";"}]
)
def test_a_wrong_option_is_refused(options):
    with pytest.raises(tldb.Error, match=next(iter(options))):
        tldb.connect(**options)


def test_options_on_the_command_line_and_for_one_file(tmp_path, capsys):
    (tmp_path / "a.csv").write_bytes("é:d\n1,200:01/02/2024\n".encode("cp1252"))
    (tmp_path / "b.csv").write_text("é\n1\n", encoding="utf-8")
    (tmp_path / "p.tl").write_text("a?")
    options = ["--encoding=cp1252", "--separator=:", "--header-line=1", "--decimal=,", "--dates=day-first"]
    assert main(["run", str(tmp_path / "p.tl"), "--db", str(tmp_path), "--format=csv", *options]) == 0
    assert capsys.readouterr().out == "é,d\n1.2,2024-02-01\n"
    db = tldb.connect(tldb.connect(tmp_path / "a.csv", encoding="cp1252", separator=":"), tmp_path / "b.csv")
    assert tldb.Program("Both(x, y) :- a(`é`: x), b(`é`: y)").query("Both", db).rows() == [("1,200", 1)]


def test_json_lines(tmp_path):
    records = [
        {"id": 10**25 + 1, "code": "12", "day": "2024-01-31", "odd": "01-02-2024", "a/b": 1.125},
        {"code": "13", "id": 2, "day": None, "late": {"x": [1]}},
    ]
    text = "\ufeff" + "\r\n\r\n".join(map(json.dumps, records))
    result = query(tmp_path, gzip.compress(text.encode()), "t.jsonl.gz", decimal=",")
    assert list(result.columns) == ["id", "code", "day", "odd", "a/b", "late"]
    assert result.rows() == [
        (2, "13", None, None, None, '{"x":[1]}'),
        (10**25 + 1, "12", date(2024, 1, 31), "01-02-2024", 1.125, None),
    ]


def test_workbooks(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [["Sales"], [], COLUMNS, ROWS[0], [], ROWS[1]]:
        workbook.active.append(row)
    workbook.create_sheet("Empty")
    workbook.save(tmp_path / "one.xlsx")
    for row in [["n", "x", "at"], [1, 1.234, datetime(2024, 2, 1, 10)], [2, 5.678, datetime(2024, 2, 2)]]:
        workbook["Empty"].append(row)
    workbook["Empty"].title = "More"
    workbook.save(tmp_path / "two.xlsx")
    (tmp_path / "~$two.xlsx").write_text("a lock")
    db = tldb.connect(tmp_path, decimal=",")
    assert db.tables == ["one", "two.More", "two.Sheet"]
    assert tldb.connect(tmp_path / "two.xlsx").tables == ["More", "Sheet"]
    assert typed(tldb.Program("").query("one", db).rows()) == typed(ROWS)
    more = [(1, 1.234, datetime(2024, 2, 1, 10)), (2, 5.678, datetime(2024, 2, 2))]
    assert typed(tldb.Program("").query("two.More", db).rows()) == typed(more)
    with pytest.raises(tldb.Error, match="not one table"):
        tldb.connect({"t": tmp_path / "two.xlsx"})


def test_partitioned_parquet(tmp_path):
    root = tmp_path / "copy=1"
    rows = pa.table({"v": [1, 2, 3], "year": [2023, 2024, None], "shop": ["007", "a/b", "007"]})
    pq.write_to_dataset(rows, root / "sales", ["year", "shop"])
    for folder in ("sales/_temporary", "splits"):
        (root / folder).mkdir()
        pq.write_table(rows, root / folder / "train.parquet")
    (root / "sales" / "_SUCCESS").touch()
    expected = [(1, 2023, "007"), (2, 2024, "a/b"), (3, None, "007")]
    program, db = tldb.Program("Sale(v, y, s) :- sales(v: v, year: y, shop: s)"), tldb.connect(root)
    assert db.tables == ["sales"]
    for source in (db, root / "sales", {"sales": root / "sales"}):
        assert program.query("Sale", source).rows() == expected
    assert list(program.query("sales", db).columns) == ["v", "year", "shop"]
    pq.write_to_dataset(pa.table({"v": [4.5], "year": [2025], "shop": ["x"]}), root / "sales", ["year", "shop"])
    assert program.query("Sale", db).rows() == [*expected, (4.5, 2025, "x")]
    (root / "sales" / "_delta_log").mkdir()
    with pytest.raises(tldb.Error, match="deleted rows"):
        program.query("Sale", db)
