#!/bin/sh
# Usage: find-compiler.sh CPU
# Prints a command that links static Linux programs for that CPU, or nothing if there is none.
# musl comes first, because it makes a much smaller agent.
cpu=$1

for compiler in "$cpu-linux-musl-gcc" "$cpu-unknown-linux-musl-gcc"; do
	! command -v "$compiler" >/dev/null || exec echo "$compiler"
done
! command -v zig >/dev/null || exec echo "zig cc -target $cpu-linux-musl"

# A distribution's cross compiler may come without its C library.
for compiler in "$cpu-linux-gnu-gcc" "$cpu-unknown-linux-gnu-gcc"; do
	[ ! -e "$("$compiler" -print-file-name=libc.a 2>/dev/null)" ] || exec echo "$compiler"
done
