#!/bin/sh
# Usage: dist.sh VERSION OUT
# Makes the source archive in OUT. The same files and SOURCE_DATE_EPOCH give the same bytes.
set -eu

name=esq-$1
out=$2

# Outside a clone, the sources are all but what a build or the tests leave.
sources() {
	if [ -e .git ]; then
		git ls-files -z
	else
		find . \( -path ./build -o -path ./esq -o -name __pycache__ -o -name 'esq-*.tar.gz' \) \
			-prune -o ! -type d -printf '%P\0'
	fi
}

list=$(mktemp)
trap 'rm -f "$list"' EXIT
sources >"$list"
mkdir -p "$out"
LC_ALL=C sort -z "$list" | tar --create --file "$out/$name.tar.gz" --format=ustar \
	--use-compress-program='gzip -9n' --transform "s,^,$name/,S" --mtime="@$SOURCE_DATE_EPOCH" \
	--owner=0 --group=0 --numeric-owner --mode=u+w,go=u,go-w --null --files-from -
echo "$out/$name.tar.gz"
