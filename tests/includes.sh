#!/bin/sh
# Usage: includes.sh FILE...
# Fails if a source file includes from a layer that is not below its own.
set -eu

allowed() {
	case $1 in
	cmd) echo 'cmd/|serve/|sandbox/|vm/|image/|mux/|util/' ;;
	serve) echo 'serve/|sandbox/|vm/|image/|mux/|util/' ;;
	sandbox) echo 'sandbox/|vm/|image/|mux/|util/' ;;
	vm) echo 'vm/|image/|mux/|util/' ;;
	image) echo 'image/|mux/|util/' ;;
	# The guest has only libc, and these parts of util need no more.
	agent) echo 'agent/|mux/|util/(mem|buf|strlist|bytes|clock)\.h' ;;
	mux) echo 'mux/|util/(mem|buf|strlist|bytes|clock)\.h' ;;
	util) echo 'util/|lazy_symbols\.h' ;;
	*) echo '.' ;;
	esac
}

status=0
for file; do
	if grep -HnE '^#include "' "$file" | grep -vE "#include \"($(allowed "${file%%/*}"))"; then
		echo "$file: includes must point down the layers; see docs/development.md" >&2
		status=1
	fi
done
exit $status
