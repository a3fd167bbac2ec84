#!/bin/sh
# Usage: emulated-host.sh
# Unpacks Debian 12's kernel, its modules for KVM, and BusyBox into the test cache, once, and prints
# the folder. tests/e2e/lib/emulated_host.py boots them. DEBIAN_MIRROR names another mirror.
set -eu

MODULES='irqbypass kvm ccp kvm-amd'
MIRROR=${DEBIAN_MIRROR:-http://deb.debian.org/debian}
KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg

dir=${ESQ_TEST_CACHE:-$HOME/.cache/esq-test}/emulated-host-amd64

private() {
	program=$1
	shift
	"$program" -qq -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=- \
		-o Dir::State::Lists="$work/lists" -o Dir::State::status=/dev/null \
		-o Dir::Cache="$work/cache" -o APT::Sandbox::User="$(id -un)" "$@"
}

unpack() {
	cd "$work"
	mkdir -p lists/partial cache/archives/partial parts/modules
	echo "deb [signed-by=$KEYRING] $MIRROR bookworm main" >sources.list
	private apt-get update
	kernel=$(private apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ {print $2}')
	private apt-get download busybox-static "$kernel"
	dpkg-deb --fsys-tarfile busybox-static_*.deb | tar x ./bin/busybox
	{
		echo './boot/vmlinuz-*'
		for module in $MODULES; do echo "*/$module.ko"; done
	} >wanted
	dpkg-deb --fsys-tarfile linux-image-*.deb | tar x --wildcards --files-from wanted
	mv bin/busybox parts/
	mv boot/vmlinuz-* parts/kernel

	# Numbered in the order in which they load.
	number=0
	for module in $MODULES; do
		number=$((number + 1))
		find lib -name "$module.ko" -exec mv {} "parts/modules/$number-$module.ko" \;
	done
	mv -T parts "$dir"
}

if [ ! -d "$dir" ]; then
	mkdir -p "${dir%/*}"
	work=$(mktemp -d "$dir.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	trap 'exit 1' HUP INT TERM
	unpack >&2
fi
echo "$dir"
