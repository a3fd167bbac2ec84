#!/bin/sh
# Sets esq up on Debian, Ubuntu or macOS. Only apt and debootstrap run through sudo; esq never does.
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

is_mac() {
	[ "$(uname -s)" = Darwin ]
}

is_installed() {
	if is_mac; then
		brew list --formula --versions "$1" </dev/null >/dev/null 2>&1
	else
		[ "$(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null)" = installed ]
	fi
}

# Prints the packages of one group that this machine lacks.
missing() {
	case $(uname -m) in
	aarch64) cpu=arm ;;
	*) cpu=x86 ;;
	esac
	script="s/@/$cpu/; s/ $(uname -m):/ /; /:/d; s/^$1 //p"
	! is_mac || script="s/^$1 macos://p"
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
	if is_mac; then
		command -v brew >/dev/null || fail "there is no brew; install Homebrew, and run this again"
	elif ! command -v apt-get >/dev/null; then
		echo "setup.sh: there is no apt here; packages.txt lists what to install" >&2
		return
	fi
	packages=$(for group in "$@"; do missing "$group"; done | sort -u | xargs)
	[ -n "$packages" ] || return 0
	echo "installing $packages" >&2
	if is_mac; then
		# shellcheck disable=SC2086 # a list of words
		brew install $packages >&2
		return
	fi
	# One broken source fails an update, though the others may have all that we need.
	apt_get update >&2 || true
	# shellcheck disable=SC2086 # a list of words
	apt_get install --yes --no-install-recommends $packages >/dev/null
}

# Quicksand's QEMU, which esq downloads, needs glibc 2.38, or macOS 15 on Apple silicon.
needs_system_qemu() {
	[ -z "${ESQ_QEMU:-}" ] || return 1
	if is_mac; then
		[ "$(uname -m)" != arm64 ] || [ "$(sw_vers -productVersion | cut -d. -f1)" -lt 15 ]
	else
		glibc=$(getconf GNU_LIBC_VERSION 2>/dev/null) || glibc=2.0
		[ "$(echo "$glibc" | cut -d. -f2)" -lt 38 ]
	fi
}

build() {
	if needs_system_qemu; then
		install_groups build qemu
	else
		install_groups build
	fi
	echo "building ./esq" >&2
	make --silent --jobs "$(getconf _NPROCESSORS_ONLN)"
}

case ${1:-} in
'')
	build
	exec ./esq exec -- uname -a
	;;
test)
	if is_mac; then
		build
		echo "the tests need Linux; trying each main job on this Mac instead" >&2
		exec ./esq doctor --self-test
	fi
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
		! is_mac || grep -q "^$group macos:" packages.txt || fail "'$group' is only for Linux"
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
