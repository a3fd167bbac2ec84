#!/bin/sh
# Usage: debian-unpack.sh [--with-depends] SUITE ARCH DIR PACKAGE...
# Unpacks Debian packages into DIR. It needs no root, and runs none of their scripts.
# DEBIAN_MIRROR names another mirror.
set -eu

MIRROR=${DEBIAN_MIRROR:-http://deb.debian.org/debian}
KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg

fetch=download
if [ "$1" = --with-depends ]; then
	fetch='install --download-only --no-install-recommends'
	shift
fi
suite=$1 arch=$2 dir=$3
shift 3

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM
mkdir -p "$work/lists/partial" "$work/cache/archives/partial" "$dir"
echo "deb [signed-by=$KEYRING] $MIRROR $suite main" >"$work/sources.list"

private_apt() {
	apt-get -qq -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=- \
		-o Dir::State::Lists="$work/lists" -o Dir::State::status=/dev/null \
		-o Dir::Cache="$work/cache" -o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=1 \
		-o APT::Architecture="$arch" -o APT::Architectures::="$arch" "$@"
}

private_apt update
# shellcheck disable=SC2086 # a list of words
(cd "$work/cache/archives" && private_apt $fetch "$@")
for package in "$work"/cache/archives/*.deb; do
	dpkg-deb --extract "$package" "$dir"
done
