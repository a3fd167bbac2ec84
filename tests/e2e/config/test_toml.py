"""The TOML reader against Python's, on generated documents and on damaged copies of them."""

import datetime
import json
import os
import random
import re
import subprocess

import pytest
import tomllib

from proxying import BUILD

KEYS = ["a", "b", "c", "1", "x-y_z", '"a"', "'b'", '"é ü"', "'a.b'", '"\\u0063"']
SCALARS = [
    *"0 -0 +7 1_000 0xdead_BEEF 0o17 0b101 9223372036854775807 -9223372036854775808".split(),
    *"0.5 -1.5e3 1E-0_2 +3e+1 6.02_2 inf -inf +nan true false 1979-05-27 07:32:00".split(),
    *['""', "''", '"a\\tb\\"\\\\ # c"', "'C:\\dir'", '"caf\\u00e9 \\U0001F600 é"'],
    *['"""\nab\\\n  \n c"d"""""', "'''\n'a''\nb'''''", '"""a \\  \n"""', '""""""'],
]
DAMAGE = [*"\"'\\[]{}=.,#_+- \t\n\r\x00\x7f0189eExobuUn:é", '"""', "'''", "\r\n", ""]


def key(dice):
    return dice.choice([".", " . "]).join(dice.choices(KEYS, k=dice.choice([1, 1, 1, 2, 3])))


def value(dice, depth=0):
    kind = dice.random() if depth < 3 else 1
    if kind < 0.15:
        items = [value(dice, depth + 1) for _ in range(dice.randrange(4))]
        return "[" + dice.choice([",", " , # c\n"]).join(items) + dice.choice(["]", ",\n]"])
    if kind < 0.25:
        pairs = [f"{key(dice)} = {value(dice, depth + 1)}" for _ in range(dice.randrange(3))]
        return "{" + ", ".join(pairs) + " }"
    return dice.choice(SCALARS)


def document(dice):
    forms = ["{k} = {v}", "\t{k}={v} # é", "{k} = {v}", "[{k}]", "[[ {k} ]]", "# {k}", ""]
    lines = [
        dice.choice(forms).format(k=key(dice), v=value(dice)) for _ in range(dice.randrange(7))
    ]
    text = dice.choice(["\n", "\r\n"]).join(lines)
    for _ in range(dice.choice([0, 0, 1, 2])):
        at = dice.randrange(len(text) + 1)
        text = text[:at] + dice.choice(DAMAGE) + text[at + dice.randrange(2) :]
    return text


class Unsupported(Exception):
    pass


def comparable(item):
    """Types are spelled out, since True == 1 == 1.0 and nan != nan."""
    if isinstance(item, dict):
        return [(comparable(name), comparable(child)) for name, child in item.items()]
    if isinstance(item, list):
        return tuple(map(comparable, item))
    if (
        isinstance(item, datetime.date | datetime.time)
        or (isinstance(item, str) and "\0" in item)
        or (isinstance(item, int) and not -(2**63) <= item < 2**63)
    ):
        raise Unsupported
    return repr(item)


def untag(table):
    match table:
        case {"": [str(kind), str(text)]}:
            return {"string": str, "integer": int, "float": float, "boolean": json.loads}[kind](
                text
            )
    return table


def read_all(folder, contents):
    for number, content in enumerate(contents):
        (folder / str(number)).write_bytes(content)
    names = map(str, range(len(contents)))
    output = subprocess.check_output([BUILD / "tests/tools/toml_to_json", *names], cwd=folder)
    return [json.loads(line, object_hook=untag) for line in output.splitlines()]


def test_it_agrees_with_tomllib(tmp_path):
    dice = random.Random(os.environ.get("ESQ_TEST_SEED", "1"))
    texts = [document(dice) for _ in range(8000)]
    accepted = 0
    for text, ours in zip(texts, read_all(tmp_path, [t.encode() for t in texts]), strict=True):
        try:
            expected = comparable(tomllib.loads(text))
        except (tomllib.TOMLDecodeError, Unsupported):
            assert isinstance(ours, str) and re.match(r"\d+:\d+: ", ours), text
        else:
            assert comparable(ours) == expected, text
            accepted += 1
    assert 2000 < accepted < 6000


def test_files_as_editors_save_them_read_like_clean_ones(tmp_path):
    text = '# Réglages\n[sbx]\nmount = ["~/Données, été"]\nnote = """a\nb"""'
    windows = text.replace("\n", "\r\n")
    saved = [text.encode(), *(windows.encode(e) for e in ("utf-8", "utf-8-sig", "utf-16"))]
    assert read_all(tmp_path, saved) == [{"sbx": {"mount": ["~/Données, été"], "note": "a\nb"}}] * 4


@pytest.mark.parametrize(
    "content, message",
    [
        (b"\n\nmemory = 2G", "0:3: memory: a value must be quoted text"),
        (b"a = 1\n[t]\n[a]", "0:3: 'a' was already set on line 1"),
        (b'\na = """x\n\n', '0:2: a: a string lacks its closing """'),
        (b"a = [\n1\n2]", "0:3: a: a list lacks a comma"),
        (b"\na = 'caf\xe9'", "0:2: it is not UTF-8"),
        (b"a = " + b"[" * 100_000, "0:1: a: the limits are 32 levels"),
        (b"".join(b"k%d = 1\n" % n for n in range(1001)), "0:1001: the limits are"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_refusal_names_its_line(tmp_path, content, message):
    assert read_all(tmp_path, [content])[0].startswith(message)
