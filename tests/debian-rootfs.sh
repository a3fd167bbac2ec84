#!/bin/sh
# Usage: debian-rootfs.sh base|tools|postgresql|sdk|jupyter|systemd|systemd-disk DIR
# Makes sure that DIR has a Debian 13 root file system for the tests, and prints its path. This is
# the only step of the tests that needs root, so it uses sudo when it has to build. DEBIAN_MIRROR
# names another mirror. systemd-disk is no root file system, but a kernel, an initrd and a disk.
set -eu

BASE_PACKAGES=python3,ca-certificates
TOOL_PACKAGES='git ripgrep curl nodejs npm python3-pip python3-venv sqlite3 gcc libc6-dev make vim-tiny'
SYSTEMD_PACKAGES='systemd systemd-sysv udev dbus kmod e2fsprogs initramfs-tools zstd'
SDK_PACKAGES='adduser sudo curl iproute2 procps git python3-pip'
JUPYTER_PACKAGES='ipykernel<8 jupyter_client<9 matplotlib numpy pandas pillow'
MIRROR=${DEBIAN_MIRROR:-http://deb.debian.org/debian}

variant=${1:-}
case $variant in
base | tools | postgresql | sdk | jupyter | systemd | systemd-disk) dir=${2:?which folder?} ;;
*)
	echo "usage: $0 base|tools|postgresql|sdk|jupyter|systemd|systemd-disk DIR" >&2
	exit 2
	;;
esac
packages=$TOOL_PACKAGES
[ "${variant%-disk}" != systemd ] || packages=$SYSTEMD_PACKAGES
[ "$variant" != postgresql ] || packages=postgresql
[ "$variant" != sdk ] || packages=$SDK_PACKAGES
[ "$variant" != jupyter ] || packages="$SDK_PACKAGES $JUPYTER_PACKAGES"
recipe=$(printf '%s\n' "$BASE_PACKAGES" "$packages" "$MIRROR" | cksum | cut -d' ' -f1)
tarball=$dir/debian-13-$variant-$recipe.tar.zst

build_base() {
	debootstrap --variant=minbase --include="$BASE_PACKAGES" trixie "$1" "$MIRROR"
}

start_from_base() {
	base=$(sh "$0" base "$dir")
	tar -C "$1" --numeric-owner --xattrs --xattrs-include='*' -xf "$base"
	cp -L /etc/resolv.conf /etc/hosts "$1/etc/"
	chroot "$1" apt-get update
}

install_packages() {
	# shellcheck disable=SC2086 # a list of words
	DEBIAN_FRONTEND=noninteractive chroot "$1" apt-get install -y --no-install-recommends \
		-o Dpkg::Options::=--force-unsafe-io -o Dpkg::Use-Pty=0 $2
}

# debootstrap cannot resolve the virtual packages that npm needs, so apt installs these.
build_tools() {
	start_from_base "$1"
	install_packages "$1" "$packages"
}

# With no cluster and no compiler for queries, which would take long to import.
build_postgresql() {
	start_from_base "$1"
	mkdir -p "$1/etc/postgresql-common/createcluster.d"
	echo 'create_main_cluster = false' >"$1/etc/postgresql-common/createcluster.d/none.conf"
	printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$1/usr/sbin/policy-rc.d"
	install_packages "$1" "$packages"
	rm -rf "$1"/usr/lib/*/libLLVM* "$1"/usr/lib/*/libz3* "$1"/usr/lib/postgresql/*/lib/bitcode
}

# The gateway's own templates find nothing to install over these two.
build_sdk() {
	start_from_base "$1"
	install_packages "$1" "$SDK_PACKAGES"
}

build_jupyter() {
	tar -C "$1" --numeric-owner --xattrs --xattrs-include='*' -xf "$(sh "$0" sdk "$dir")"
	cp -L /etc/resolv.conf /etc/hosts "$1/etc/"
	cp -L "${PIP_CERT:-/etc/ssl/certs/ca-certificates.crt}" "$1/roots.pem"
	# shellcheck disable=SC2086 # a list of words
	chroot "$1" env -u REQUESTS_CA_BUNDLE -u CURL_CA_BUNDLE PIP_CERT=/roots.pem pip install \
		--quiet --break-system-packages --no-cache-dir --only-binary :all: $JUPYTER_PACKAGES
	rm "$1/roots.pem"
	find "$1/usr/local/lib" -name tests -prune -exec rm -rf {} +
}

# With a kernel of its own. Like Ubuntu's, its initrd has what reaches the disk, and no overlay.
build_systemd() {
	start_from_base "$1"
	mkdir -p "$1/etc/initramfs-tools/conf.d" "$1/usr/share/initramfs-tools/modules.d"
	printf 'MODULES=list\nCOMPRESS=zstd\nCOMPRESSLEVEL=1\nRESUME=none\n' \
		>"$1/etc/initramfs-tools/conf.d/small"
	printf '%s\n' virtio_pci virtio_mmio virtio_blk virtio_console ext4 \
		>"$1/usr/share/initramfs-tools/modules.d/small"
	install_packages "$1" "$packages linux-image-cloud-$(chroot "$1" dpkg --print-architecture)"
	chroot "$1" useradd --create-home quicksand
	echo '/dev/vda / ext4 defaults 0 0' >"$1/etc/fstab"
}

# As Quicksand makes its images: ext4 on the whole disk, and the files of /boot as they are.
build_disk() {
	system=$(sh "$0" systemd "$dir")
	mkdir "$1/tree"
	tar -C "$1/tree" --numeric-owner --xattrs --xattrs-include='*' -xf "$system"
	cp "$1"/tree/boot/vmlinuz-* "$1/kernel"
	cp "$1"/tree/boot/initrd.img-* "$1/initrd"
	mke2fs -q -t ext4 -L rootfs -O ^metadata_csum,^64bit -d "$1/tree" "$1/disk" 1G
	qemu-img convert -f raw -O qcow2 "$1/disk" "$1/disk.qcow2"
	rm -rf "$1/tree" "$1/disk"
}

build() {
	root=$(mktemp -d "${TMPDIR:-/var/tmp}/esq-debian.XXXXXX")
	trap 'rm -rf --one-file-system "$root" "$tarball.$$"' EXIT
	trap 'exit 1' HUP INT TERM
	chmod 755 "$root"
	"build_${variant#systemd-}" "$root"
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
