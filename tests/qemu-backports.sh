#!/bin/sh
# Usage: qemu-backports.sh
# Unpacks the QEMU of Debian 12's backports into the test cache, once, and prints the program's
# path. It needs no root and leaves the system's QEMU alone, but uses that one's libraries.
# DEBIAN_MIRROR names another mirror.
set -eu

PACKAGES='qemu-system-x86 qemu-system-common qemu-system-data qemu-utils seabios'

dir=${ESQ_TEST_CACHE:-$HOME/.cache/esq-test}/qemu-backports

unpack() {
	# shellcheck disable=SC2086 # a list of words
	"$(dirname "$0")/debian-unpack.sh" bookworm-backports amd64 "$work/root" $PACKAGES

	# The layout of Quicksand's wheel, in which esq points QEMU at its firmware and modules.
	usr=$work/root/usr
	mkdir "$usr/bin/lib" "$usr/bin/share"
	mv "$usr"/lib/*/qemu "$usr/bin/lib/"
	mv "$usr/share/qemu" "$usr/bin/share/"
	cp --remove-destination "$usr"/share/seabios/*.bin "$usr/bin/share/qemu/"
	mv -T "$usr/bin" "$dir"
}

if [ ! -d "$dir" ]; then
	mkdir -p "${dir%/*}"
	work=$(mktemp -d "$dir.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	trap 'exit 1' HUP INT TERM
	unpack >&2
fi
echo "$dir/qemu-system-x86_64"
