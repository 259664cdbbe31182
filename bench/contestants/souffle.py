"""Soufflé, compiled, on two threads."""

import hashlib
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from bench.contestants.processes import execute, process, scratch_file, written_rows
from bench.job import Missing, Outcome, Trial
from bench.paths import BUILD

_THREADS = "-j2"
_COMPILE = ("c++", "-std=c++17", "-O3", "-march=native", "-fopenmp")


def count(program: str, facts: str, relations: Sequence[str]) -> Trial:
    def inspect(printed: str) -> Outcome:
        return Outcome({"rows": sum(int(line.split()[1]) for line in printed.splitlines())})

    return _trial(program, [f".printsize {name}" for name in relations], ["-F", facts], inspect)


def write(program: str, facts: str, relations: Sequence[str]) -> Trial:
    """The answer is the one relation, or the rows of several, each after its relation's number from 1."""
    out = scratch_file("out").parent

    def inspect(_: str) -> Outcome:
        files = [f"read_csv('{out / name}.csv', delim = '\t')" for name in relations]
        numbered = " UNION ALL ".join(f"SELECT {number}, * FROM {file}" for number, file in enumerate(files, 1))
        return written_rows(numbered if len(files) > 1 else f"FROM {files[0]}")

    return _trial(program, [f".output {name}(headers=true)" for name in relations], ["-F", facts, "-D", out], inspect)


def _trial(program: str, directives: list[str], options: list[str | Path], inspect: Callable[[str], Outcome]) -> Trial:
    if not (souffle := shutil.which("souffle")):
        raise Missing("no souffle on the PATH")
    if not shutil.which(_COMPILE[0]):
        raise Missing("no C++ compiler on the PATH")
    version = re.findall(r"Version: *(\S*)", execute([souffle, "--version"]).printed)[0] or "(version unknown)"
    binary = _compiled("\n".join([Path(program).read_text(), *directives]), Path(souffle).resolve())
    return process([binary, _THREADS, *options], inspect, Soufflé=version)


def _compiled(text: str, souffle: Path) -> Path:
    """Not with `souffle -o`, which optimises only as much as Soufflé's own build did."""
    identity = f"{souffle} {souffle.stat().st_mtime} {_COMPILE} {text}"
    binary = BUILD / "souffle" / hashlib.sha256(identity.encode()).hexdigest()[:16]
    if not binary.exists():
        built = scratch_file("program")
        source, generated = built.with_suffix(".dl"), built.with_suffix(".cpp")
        source.write_text(text)
        execute([souffle, _THREADS, "--generate", generated, source])
        execute([*_COMPILE, "-I", souffle.parent.parent / "include", generated, "-o", built])
        binary.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(built, binary)
    return binary
