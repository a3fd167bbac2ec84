#!/bin/sh
# Sets esq up on Debian or Ubuntu. Only apt and debootstrap run through sudo; esq never does.
set -eu
cd "$(dirname "$0")"

usage() {
	cat <<-EOF
		usage: ./setup.sh                   install what is missing, build, run a command in a VM
		       ./setup.sh test              install what the tests need, and run them
		       ./setup.sh install GROUP...  only install; packages.txt lists the groups
	EOF
}

fail() {
	echo "setup.sh: $*" >&2
	exit 1
}

is_installed() {
	[ "$(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null)" = installed ]
}

# Prints the packages of one group that this machine lacks.
missing() {
	case $(uname -m) in
	aarch64) cpu=arm ;;
	*) cpu=x86 ;;
	esac
	script="s/@/$cpu/; s/ $(uname -m):/ /; /:/d; s/^$1 //p"
	sed -n "$script" packages.txt | while read -r package command; do
		if [ -n "$command" ] && command -v "$command" >/dev/null; then
			continue
		fi
		is_installed "$package" || echo "$package"
	done
}

apt_get() {
	set -- env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@"
	if [ "$(id -u)" = 0 ]; then
		"$@"
	elif command -v sudo >/dev/null; then
		sudo "$@"
	else
		fail "there is no sudo; as root, run: apt-get install $packages"
	fi
}

install_groups() {
	if ! command -v apt-get >/dev/null; then
		echo "setup.sh: there is no apt here; packages.txt lists what to install" >&2
		return
	fi
	packages=$(for group in "$@"; do missing "$group"; done | sort -u | xargs)
	[ -n "$packages" ] || return 0
	echo "installing $packages" >&2
	# One broken source fails an update, though the others may have all that we need.
	apt_get update >&2 || true
	# shellcheck disable=SC2086 # a list of words
	apt_get install --yes --no-install-recommends $packages >/dev/null
}

# Quicksand's QEMU, which esq downloads, needs glibc 2.38.
needs_system_qemu() {
	glibc=$(getconf GNU_LIBC_VERSION 2>/dev/null) || glibc=2.0
	[ -z "${ESQ_QEMU:-}" ] && [ "$(echo "$glibc" | cut -d. -f2)" -lt 38 ]
}

case ${1:-} in
'')
	if needs_system_qemu; then
		install_groups build qemu
	else
		install_groups build
	fi
	echo "building ./esq" >&2
	make --silent --jobs "$(getconf _NPROCESSORS_ONLN)"
	exec ./esq exec -- uname -a
	;;
test)
	install_groups build cross test
	# Asks now for any password that debootstrap will need, not amid the compiler's output.
	[ "$(id -u)" = 0 ] || [ -d "${ESQ_TEST_CACHE:-$HOME/.cache/esq-test}/debian" ] || sudo true
	exec make test
	;;
install)
	shift
	[ $# -gt 0 ] || fail "name a group of packages.txt, such as: ./setup.sh install build"
	for group in "$@"; do
		grep -q "^$group " packages.txt || fail "packages.txt has no group '$group'"
	done
	install_groups "$@"
	;;
-h | --help)
	usage
	;;
*)
	usage >&2
	exit 2
	;;
esac
