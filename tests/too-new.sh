#!/bin/sh
# Usage: too-new.sh FILE...
# Fails if a source file uses what Debian 12 has and Ubuntu 22.04 lacks. Whatever is newer still does
# not compile in CI. Their other libraries have the same calls. `make test-hosts` is the full check.
set -eu

# libcurl 7.82 to 7.88.
names='curl_easy_(next)?header|curl_header|CURLHE?_\w+|curl_ws_\w+|CURLWS_\w+|CURL_WRITEFUNC_ERROR'
names="$names|CURLOPT_(\w*PROTOCOLS_STR|CA_CACHE_TIMEOUT|QUICK_EXIT|SSH_HOSTKEY\w+|WS_OPTIONS)"
names="$names|CURLINFO_CA(INFO|PATH)|CURL[EM]_UNRECOVERABLE_POLL|CURLU_PUNYCODE|CURLUE_LACKS_IDN"
names="$names|CURL_(HTTP_VERSION_3ONLY|IGNORE_DEPRECATION|LOCK_DATA_HSTS|VERSION_THREADSAFE)"
# The headers of Linux 5.16 to 6.1, as far as esq might want them.
names="$names|(CEPH|CIFS|EXFAT|FUSE|SMB2)_SUPER_MAGIC|FUSE_(HAS_INODE_DAX|INIT_EXT|SECURITY_CTX|TMPFILE)"
# glibc 2.36, and musl 1.2.3.
calls='arc4random\w*|pidfd_(open|getfd|send_signal)|process_m(advise|release)|qsort_r'
calls="$calls|fs(config|mount|open|pick)|mount_setattr|move_mount|open_tree"

if grep -HnE "\b($names)\b|\b($calls)\(" /dev/null "$@"; then
	echo "Ubuntu 22.04's libraries lack that; see docs/install.md" >&2
	exit 1
fi
