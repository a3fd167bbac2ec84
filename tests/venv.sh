#!/bin/sh
# Usage: venv.sh REQUIREMENTS [ARG...]
# Runs Python with the arguments, in a virtual environment that holds those requirements.
# It is made on first use and named after its content, so any number of checkouts can share it.
set -eu

requirements=$1
shift
system_python=/usr/bin/python3
[ -x "$system_python" ] || system_python=python3
cache=${ESQ_TEST_CACHE:-$HOME/.cache/esq-test}
venv=$cache/venv-$({ "$system_python" -V && cat "$requirements"; } | cksum | cut -d' ' -f1)

if [ ! -e "$venv/complete" ]; then
	mkdir -p "$cache"
	(
		flock 9
		[ ! -e "$venv/complete" ] || exit 0
		echo "installing $requirements into $venv"
		"$system_python" -m venv --clear "$venv"
		"$venv/bin/python" -m pip install --quiet --requirement "$requirements"
		touch "$venv/complete"
	) 9>"$venv.lock" >&2
fi
exec "$venv/bin/python" "$@"
