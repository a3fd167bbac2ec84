#!/bin/sh
# Usage: debian-rootfs.sh base|tools DIR
# Makes sure that DIR has a Debian 13 root file system for the tests, and prints its path. This is
# the only step of the tests that needs root, so it uses sudo when it has to build. DEBIAN_MIRROR
# names another mirror.
set -eu

BASE_PACKAGES=python3,ca-certificates
TOOL_PACKAGES='git ripgrep curl nodejs npm python3-pip python3-venv sqlite3 gcc libc6-dev make vim-tiny'
MIRROR=${DEBIAN_MIRROR:-http://deb.debian.org/debian}

variant=${1:-}
case $variant in
base | tools) dir=${2:?which folder?} ;;
*)
	echo "usage: $0 base|tools DIR" >&2
	exit 2
	;;
esac
recipe=$(printf '%s\n' "$BASE_PACKAGES" "$TOOL_PACKAGES" "$MIRROR" | cksum | cut -d' ' -f1)
tarball=$dir/debian-13-$variant-$recipe.tar.zst

build_base() {
	debootstrap --variant=minbase --include="$BASE_PACKAGES" trixie "$1" "$MIRROR"
}

# debootstrap cannot resolve the virtual packages that npm needs, so apt installs these.
build_tools() {
	base=$(sh "$0" base "$dir")
	tar -C "$1" --numeric-owner --xattrs --xattrs-include='*' -xf "$base"
	cp -L /etc/resolv.conf /etc/hosts "$1/etc/"
	chroot "$1" apt-get update
	# shellcheck disable=SC2086 # a list of words
	DEBIAN_FRONTEND=noninteractive chroot "$1" apt-get install -y --no-install-recommends \
		-o Dpkg::Options::=--force-unsafe-io -o Dpkg::Use-Pty=0 $TOOL_PACKAGES
}

build() {
	root=$(mktemp -d "${TMPDIR:-/var/tmp}/esq-debian.XXXXXX")
	trap 'rm -rf --one-file-system "$root" "$tarball.$$"' EXIT
	trap 'exit 1' HUP INT TERM
	chmod 755 "$root"
	"build_$variant" "$root"
	rm -rf "$root"/var/cache/apt/archives/*.deb "$root"/var/cache/apt/*.bin \
		"$root"/var/lib/apt/lists/* "$root"/usr/share/doc/* "$root"/usr/share/locale/* \
		"$root/etc/resolv.conf" "$root/etc/hosts" "$root/etc/hostname"
	tar -C "$root" --numeric-owner --xattrs --one-file-system --zstd -cf "$tarball.$$" .
	chmod 644 "$tarball.$$"
	mv "$tarball.$$" "$tarball"
}

if [ ! -e "$tarball" ]; then
	mkdir -p "$dir"
	if [ "$(id -u)" != 0 ]; then
		exec sudo env DEBIAN_MIRROR="$MIRROR" sh "$0" "$variant" "$dir"
	fi
	PATH=$PATH:/usr/sbin:/sbin
	build >&2
fi
echo "$tarball"
