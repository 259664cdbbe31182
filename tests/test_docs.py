import re
import shlex
from pathlib import Path

import pytest

from tldb.cli import main
from tldb.errors import Text
from tldb.syntax.parser import parse

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def pages_with(language):
    return pytest.mark.parametrize(
        "page",
        [page for page in PAGES if blocks(page, language) and page.name != "benchmarks.md"],
        ids=lambda page: page.name,
    )


@pages_with("python")
def test_python_examples_print_what_their_comments_say(page, capsys):
    code = "".join(blocks(page, "python"))
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"^# (.*)", code, re.M)


@pages_with("tl")
def test_programs_parse(page):
    assert all(parse(Text(page.name, text)) for text in blocks(page, "tl"))


def test_the_first_screen_shows_real_output(tmp_path, monkeypatch, capsys):
    """A line that ends in … is the start of a line of the output. The later digits of a number may vary by machine."""
    (tmp_path / "datasets").symlink_to(ROOT / "datasets")
    monkeypatch.chdir(tmp_path)
    (session,) = blocks(PAGES[0], "console")
    for step in session.replace("\\\n", "").split("$ ")[1:]:
        command, *shown = step.splitlines()
        program, *arguments = shlex.split(command)
        assert program == "grep" or main(arguments) == 0
        output = Path(arguments[-1]).read_text() if program == "grep" else capsys.readouterr().out
        for line in shown:
            assert re.search(re.sub(r"(?<=\\\.\d)\d+", r"\\d*", re.escape(line.rstrip(" …"))), output), line


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []
