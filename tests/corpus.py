"""The reader of `cases/*.txt`, in which a test needs no Python.

    == the name of the case
    table edge(a int, b text): 1 x; 2 "y z"; null x
    option max_rounds 50
    Out(a) :- edge(a, _)
    ? Out(a)   -> 1; 2; null
    ? Out(1)   -> ()
    ? Out(7)   -> nothing
    ? Out(a)   -> columns a: 1; 2; null
    ? Out(a, b) -> error 1:1: words of the message ... further words

Rows end in a semicolon and their values are separated by spaces. An indented line continues a table or an answer.
A line that starts with `--` is a comment. Any other belongs to the program, whose first line is line 1.
A column's type is `int`, `float`, `text`, `bool`, `date`, `decimal`, `timestamp`, `timestamp/UNIT`,
`timestamp/UNIT/ZONE`, `category` or the name of an Arrow type. A number that ends in `d`, as `0.30d`, is a decimal.
"""

import json
import re
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa

FOLDER = Path(__file__).parent / "cases"

WORD = re.compile(r'"(?:[^"\\]|\\.)*"|;|[^\s;]+')
NAME = r'"(?:[^"\\]|\\.)*"|\w+'
SPELLINGS = {
    r"null|true|false|\".*": json.loads,
    r"-?\d+": int,
    r"-?[\d.]+d": lambda word: Decimal(word[:-1]),
    r"\d{4}-\d\d-\d\d": date.fromisoformat,
    r"\d{4}-\d\d-\d\dT.*": datetime.fromisoformat,
    r"-?(\d[\d.e+-]*|inf|nan)": float,
    r".*": str,
}
TYPES = {
    "int": pa.int64(),
    "float": pa.float64(),
    "text": pa.string(),
    "date": pa.date32(),
    "decimal": pa.decimal128(18, 2),
    "timestamp": pa.timestamp("us"),
    "category": pa.dictionary(pa.int32(), pa.string()),
}


@dataclass
class Answer:
    query: str
    rows: list[tuple]
    columns: list[str] | None


@dataclass
class Refusal:
    query: str
    place: str | None
    phrases: list[str]


@dataclass
class Case:
    name: str
    program: str = ""
    tables: dict[str, pa.Table] = field(default_factory=dict)
    options: dict[str, object] = field(default_factory=dict)
    answers: list[Answer] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)


def cases():
    for path in sorted(FOLDER.glob("*.txt")):
        for block in re.split(r"^== ", path.read_text(encoding="utf-8"), flags=re.MULTILINE)[1:]:
            yield read_case(path.stem, block)


def read_case(topic, block):
    title, *lines = re.split(r"\n(?! )", block.strip())
    case = Case(f"{topic}: {title}")
    for line in lines:
        if line.startswith("table "):
            name, table = read_table(line.removeprefix("table "))
            case.tables[name] = table
        elif line.startswith("option "):
            _, name, word = line.split()
            case.options[name] = read_value(word)
        elif line.startswith("? "):
            read_expectation(case, *re.split(r"\s+->\s+", line.removeprefix("? "), maxsplit=1))
        elif not line.startswith("--"):
            case.program += line + "\n"
    if not case.answers and not case.refusals:
        raise ValueError(f"{case.name} expects nothing")
    return case


def read_expectation(case, query, text):
    if refusal := re.fullmatch(r"error(?: (\d+:\d+))?: (.*)", text, re.DOTALL):
        case.refusals.append(Refusal(query, refusal[1], " ".join(refusal[2].split()).split(" ... ")))
        return
    columns, rows = re.fullmatch(r"(?:columns ([^:]*):\s+)?(.*)", text, re.DOTALL).groups()
    rows = {"nothing": [], "()": [()]}[rows] if rows in ("nothing", "()") else read_rows(rows)
    case.answers.append(Answer(query, rows, columns and columns.split()))


def read_table(text):
    name, header, body = re.fullmatch(rf'({NAME})\(((?:{NAME}|[^")])*?)\):?(.*)', text, re.DOTALL).groups()
    columns = re.findall(rf"({NAME}) ([^\s,]+)", header)
    rows = read_rows(body)
    if any(len(row) != len(columns) for row in rows):
        raise ValueError(f"a row of {name} does not have {len(columns)} values")
    arrays = [column_of([row[position] for row in rows], kind) for position, (_, kind) in enumerate(columns)]
    return read_value(name), pa.table(arrays, names=[read_value(column) for column, _ in columns])


def column_of(values, kind):
    if kind.startswith("timestamp/"):
        in_utc = [value and value.replace(tzinfo=UTC) for value in values]
        return pa.array(in_utc, pa.timestamp(*kind.split("/", 2)[1:]))
    if kind == "decimal":
        values = [None if value is None else Decimal(str(value)) for value in values]
    return pa.array(values, TYPES.get(kind) or pa.type_for_alias(kind))


def read_rows(text):
    rows = [[]]
    for word in WORD.findall(text):
        if word == ";":
            rows.append([])
        else:
            rows[-1].append(read_value(word))
    return [tuple(row) for row in rows if row]


def read_value(word):
    return next(read(word) for pattern, read in SPELLINGS.items() if re.fullmatch(pattern, word))
