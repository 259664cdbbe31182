import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import tldb

PROGRAM = tldb.Program("""
Spend[c] = t :- orders(c, t)
Least[c] min= t :- orders(c, t)
Bought(c, t) :- orders(c, t)
Total = Spend[c]
""")
DB = {"orders": {"customer": ["b", "a", "b", "c"], "total": [1, 2, 3, None]}}


def test_every_form_has_the_users_keys_in_order():
    result = PROGRAM.query("Spend", DB)
    expected = {"c": ["a", "b"], "value": [2, 4]}
    assert (result.columns, len(result), list(result)) == (["c", "value"], 2, [("a", 2), ("b", 4)])
    assert result.arrow().to_pydict() == result.df().to_dict("list") == result.pl().to_dict(as_series=False) == expected


def test_numpy_covers_the_whole_domain():
    spend = PROGRAM.query("Spend", DB)
    assert (spend.numpy().tolist(), spend.axes()) == ([2, 4, 0], [["a", "b", "c"]])
    np.testing.assert_array_equal(PROGRAM.query("Least", DB).numpy(), [2, 1, np.nan])
    assert PROGRAM.query("Bought", DB).numpy().shape == (3, 4)
    assert PROGRAM.query("Total", DB).numpy() == 6


def test_a_query_without_variables_is_true_or_false():
    yes, no = (PROGRAM.query(f'Bought("a", {total})', DB) for total in (2, 3))
    assert (yes.rows(), no.rows(), yes.item(), no.item(), repr(no)) == ([()], [], True, False, "false")
    assert [PROGRAM.count(f'Bought("a", {total})', DB) for total in (2, 3)] == [1, 0]


def test_the_text_form_is_aligned_and_bounded():
    assert repr(PROGRAM.query("Spend", DB)) == "c  value\n-  -----\na      2\nb      4\n(2 rows)"
    long = repr(tldb.Program("N(i) :- i in 0..1000").query("N"))
    assert long.endswith("19\n(1,000 rows, the first 20 shown)")
    assert "\x1b" not in repr(tldb.Program('T("\\u001b[2J")').query("T"))


@pytest.mark.parametrize("streaming", [False, True])
def test_files(tmp_path, streaming):
    for name in ("a.csv", "a.tsv", "a.json", "a.jsonl", "it's.parquet"):
        PROGRAM.write("Spend", DB, tmp_path / name) if streaming else PROGRAM.query("Spend", DB).write(tmp_path / name)
    rows = [{"c": "a", "value": 2}, {"c": "b", "value": 4}]
    assert (
        (tmp_path / "a.csv").read_text() == (tmp_path / "a.tsv").read_text().replace("\t", ",") == "c,value\na,2\nb,4\n"
    )
    assert json.loads((tmp_path / "a.json").read_text()) == pq.read_table(tmp_path / "it's.parquet").to_pylist() == rows
    assert list(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())) == rows


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    (out := tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(tldb.Error, match="`N` cannot be computed"):
        tldb.Program("N(int(c)) :- orders(c, _)").write("N", DB, out)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.csv", "earlier")]
    for path, message in [(tmp_path / "out.doc", "cannot tell the format"), (tmp_path / "no" / "out.csv", "no folder")]:
        with pytest.raises(tldb.Error, match=message):
            PROGRAM.query("Spend", DB).write(path)
