#!/bin/sh
# Usage: lazy-symbols.sh 'LIBRARY...' OBJECT...
# Lists, for util/lazy_linux.c, each library's file name and the functions of it that are in use.
set -eu
libraries=$1
shift
used=$(nm -u "$@" | awk '$1 == "U" { print $2 }' | sort -u)

for library in $libraries; do
	file=$($CC -print-file-name="lib$library.so")
	if [ ! -e "$file" ]; then
		echo "cannot find lib$library.so: install its development package" >&2
		exit 1
	fi
	id=LAZY_$(echo "$library" | tr '[:lower:]' '[:upper:]')
	echo "LIBRARY($id, \"$(objdump -p "$file" | awk '$1 == "SONAME" { print $2 }')\")"
	nm -D --defined-only "$file" | awk '$2 == "T" { sub(/@.*/, "", $3); print $3 }' | sort -u |
		grep -Fx "$used" | sed "s/.*/FUNCTION($id, &)/"
done
