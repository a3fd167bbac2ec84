#!/bin/sh
# Usage: check-hosts.sh FLAGS FILE...
# Compiles the host's sources for macOS and for Linux on the other CPU, which no test can run.
# macOS's headers come from PyPI's ziglang, and the libraries' are this machine's.
set -eu
flags="$1 -Werror -fsyntax-only"
shift

libraries=build/hosts/include
multiarch=/usr/include/$(cc -print-multiarch)
mkdir -p $libraries/openssl
for name in archive.h archive_entry.h cjson microhttpd.h sodium sodium.h utf8proc.h wslay \
	zconf.h zlib.h; do
	ln -sfn /usr/include/$name $libraries/
done
ln -sfn "$multiarch/curl" $libraries/
ln -sf /usr/include/openssl/* "$multiarch"/openssl/* $libraries/openssl/

zig=$(tests/venv.sh tests/hosts.txt -c 'import ziglang; print(ziglang.__path__[0])')

# ziglang leaves this header out, so these are the parts of it that esq uses.
missing=build/hosts/macos
mkdir -p $missing/sys
cat >$missing/sys/xattr.h <<'EOF'
#include <sys/types.h>
#define XATTR_CREATE 2
#define XATTR_REPLACE 4
ssize_t fgetxattr(int, const char *, void *, size_t, u_int32_t, int);
ssize_t flistxattr(int, char *, size_t, int);
int fsetxattr(int, const char *, const void *, size_t, u_int32_t, int);
int fremovexattr(int, const char *, int);
EOF

case $(uname -m) in
aarch64) linux=x86_64-linux-gnu-gcc ;;
*) linux=aarch64-linux-gnu-gcc ;;
esac

status=0
for file in "$@"; do
	# shellcheck disable=SC2086 # lists of words
	[ "${file%_linux.c}" != "$file" ] ||
		clang -target arm64-apple-macos13 -nostdlibinc -isystem $libraries -idirafter $missing \
			-isystem "$zig/lib/libc/include/any-macos-any" $flags "$file" || status=1
	# shellcheck disable=SC2086
	[ "${file%_darwin.c}" != "$file" ] || $linux -isystem $libraries $flags "$file" || status=1
done
exit $status
