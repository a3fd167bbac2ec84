#!/bin/sh
# Usage: portable-calls.sh FILE...
# Fails if the host's code makes a call directly that means something else on macOS.
set -eu

calls='(^|[^_[:alnum:].>])poll\(([^N]|$)|POLLRDHUP|shutdown\(.*SHUT_RD|MSG_DONTWAIT|\<SEEK_(DATA|HOLE)'

status=0
for file; do
	case $file in
	agent/* | tests/* | *_linux.c | *_darwin.c | util/os*) continue ;;
	mux/tunnel.c | cmd/cli/sink.c) continue ;; # written for both meanings
	esac
	if grep -HnE "$calls" "$file"; then
		echo "$file: use os_poll, os_cut_socket and the like; see docs/development.md" >&2
		status=1
	fi
done
exit $status
