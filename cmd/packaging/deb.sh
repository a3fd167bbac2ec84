#!/bin/sh
# Usage: deb.sh VERSION LINKED OUT
# Makes the Debian package in OUT, with no root. LINKED is an esq that links all of its libraries.
set -eu
umask 022

version=$1
linked=$(realpath "$2")
out=$3
arch=$(dpkg --print-architecture)
maintainer=${DEB_MAINTAINER:-The esq contributors <maintainers@esq.invalid>}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/debian/esq
doc=$root/usr/share/doc/esq

case $arch in
amd64) qemu='qemu-system-x86' ;;
*) qemu='qemu-system-arm' ;;
esac

add_files() {
	"$MAKE" --silent install DESTDIR="$root" PREFIX=/usr ZSH_COMPLETIONS=zsh/vendor-completions
	strip --remove-section=.comment --remove-section=.note "$root/usr/bin/esq"
	mv "$doc/LICENSE" "$doc/copyright"
	# The guest's agent is linked with musl.
	if [ -f /usr/share/doc/musl/copyright ]; then
		printf '\nesq contains parts of the musl C library, under these terms:\n\n' |
			cat - /usr/share/doc/musl/copyright >>"$doc/copyright"
	fi
	# The other CPU's agent may be linked with glibc, which only then leaves this word in esq.
	if grep -q GLIBC_TUNABLES "$root/usr/bin/esq"; then
		cat >>"$doc/copyright" <<-EOF

			esq's agent for guests of the other CPU contains parts of the GNU C Library,
			Copyright (C) Free Software Foundation, Inc., under the GNU Lesser General
			Public License, version 2.1 or later: /usr/share/common-licenses/LGPL-2.1.
			To link it with another copy, build esq's source with OTHER_AGENT_CC set.
		EOF
	fi
	cat >"$doc/changelog" <<-EOF
		esq ($version) unstable; urgency=medium

		  * Version $version. The commits of its repository list the changes.

		 -- $maintainer  $(date -uRd "@$SOURCE_DATE_EPOCH")
	EOF
	gzip -9n "$doc/changelog" "$root"/usr/share/man/man1/*
	install -D -m 644 cmd/packaging/lintian-overrides "$root/usr/share/lintian/overrides/esq"
}

# dpkg-shlibdeps expects to be in a source package.
library_packages() {
	printf 'Source: esq\n\nPackage: esq\nArchitecture: any\n' >"$work/debian/control"
	cp "$linked" "$root/usr/bin/linked"
	(cd "$work" && dpkg-shlibdeps -O debian/esq/usr/bin/*) >"$work/depends"
	rm "$root/usr/bin/linked"
	sed -n 's/^shlibs:Depends=//p' "$work/depends"
}

add_control() {
	mkdir "$root/DEBIAN"
	libraries=$(library_packages)
	cat >"$root/DEBIAN/control" <<-EOF
		Package: esq
		Version: $version
		Architecture: $arch
		Maintainer: $maintainer
		Installed-Size: $(du -ks --apparent-size "$root/usr" | cut -f1)
		Depends: $libraries, ca-certificates, $qemu, qemu-utils
		Suggests: git
		Section: devel
		Priority: optional
		Description: Linux virtual machines for coding agents, scripts and CI jobs
		 esq runs commands in a real Linux VM that starts from a warm snapshot in a
		 fraction of a second. It needs no root and no hardware virtualisation, and
		 shares no file or network with the host unless it is asked to.
		 .
		 A VM can be checkpointed, reverted and forked, and be reached over HTTP, in a
		 browser or through the Model Context Protocol.
	EOF
	(cd "$root" && find usr -type f | LC_ALL=C sort | xargs md5sum >DEBIAN/md5sums)
}

add_files
add_control
mkdir -p "$out"
dpkg-deb --root-owner-group -Zxz --build "$root" "$out/esq_${version}_$arch.deb" >/dev/null
echo "$out/esq_${version}_$arch.deb"
