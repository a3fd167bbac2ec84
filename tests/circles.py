"""Usage: circles.py BUILD OBJECT...

Fails if C files of one program use each other's symbols in a circle.
"""

import subprocess
import sys

# For each file, the files that it uses, each with one of the symbols.
Uses = dict[str, dict[str, str]]


def read_uses(build: str, objects: list[str]) -> Uses:
    homes, wanted = {}, []
    for line in subprocess.check_output(["nm", "-APg", *objects], text=True).splitlines():
        path, symbol, kind = line.split()[:3]
        file = path.removeprefix(f"{build}/").removesuffix(".o:") + ".c"
        if kind == "U":
            wanted.append((file, symbol))
        else:
            homes[symbol] = file
    uses: Uses = {}
    for file, symbol in wanted:
        if symbol in homes:
            uses.setdefault(file, {})[homes[symbol]] = symbol
    return uses


def reach(uses: Uses, start: str) -> set[str]:
    found: set[str] = set()
    fresh = {start}
    while fresh := {used for file in fresh for used in uses.get(file, ())} - found:
        found |= fresh
    return found


def circles(uses: Uses) -> list[tuple[str, ...]]:
    reached = {file: reach(uses, file) for file in uses}
    groups = ([b for b in reached[a] if a in reached.get(b, ())] for a in uses)
    return sorted({tuple(sorted(group)) for group in groups if group})


def main() -> int:
    uses = read_uses(sys.argv[1], sys.argv[2:])
    status = 0
    for circle in circles(uses):
        print("these files call each other in a circle; see docs/development.md", file=sys.stderr)
        for file in circle:
            for used in sorted(uses[file].keys() & set(circle)):
                print(f"  {file} uses {uses[file][used]} of {used}", file=sys.stderr)
        status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
