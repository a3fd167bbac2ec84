"""docs/limits.md gives the numbers that are in the code, and names tests that exist."""

import re

import pytest

from manual import text_of
from support import REPOSITORY

UNITS = {"KIB": 1 << 10, "MIB": 1 << 20, "GIB": 1 << 30, "S": 1, "": 1}
ROW = re.compile(
    r"\| (?P<what>.+) \| (?P<number>[\d,]+) ?(?P<unit>\w*) \| .+ "
    r"<!-- (?P<file>\S+) (?P<name>\w+)(?P<scale>[*/]\w+)?: (?P<tests>.+) --> \|"
)
LINES = re.findall(
    r"^\| (?!What ).*", text_of("docs/limits.md").partition("\n## ")[2], re.MULTILINE
)


def value_in(file, name):
    """Of a #define, or of a field's initialiser."""
    found = re.search(rf"#define {name} (.+?)(?: /\*.*)?$|\.{name} = (\d+)", text_of(file), re.M)
    assert found, f"{file} has no {name}"
    plain = re.sub(r"\(u?int64_t\)|U?INT64_C|(?<=\d)[UL]\b", "", found[1] or found[2])
    return eval(plain, dict(UNITS))


@pytest.fixture(scope="module")
def test_names():
    files = [*REPOSITORY.glob("tests/e2e/*/test_*.py"), *REPOSITORY.glob("tests/unit/test_*.c")]
    return set(re.findall(r"^(?:def test_|TEST\()(\w+)", "".join(map(text_of, files)), re.M))


def test_each_row_agrees_with_the_code(test_names):
    assert len(LINES) > 100
    for line in LINES:
        row = ROW.fullmatch(line)
        assert row, f"end this row with <!-- FILE CONSTANT: TEST... -->: {line}"
        stated = int(row["number"].replace(",", "")) * UNITS[row["unit"].upper()]
        actual = eval(f"{value_in(row['file'], row['name'])}{row['scale'] or ''}", dict(UNITS))
        assert stated == actual, line
        assert set(row["tests"].split()) <= test_names, line
