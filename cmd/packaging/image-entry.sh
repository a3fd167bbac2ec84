#!/bin/sh
# The image's entry point. A tree of links stands in for its templates, which esq can then pin
# with no copy, so that all the pods of a node share those files and their cache.
set -eu
cp -rsn /usr/share/esq/seed/. "$HOME"

# Before 8.2, QEMU opens a snapshot's memory for writing, so these have to be copies.
[ "${2:-}" != pod ] || tar -C "$ESQ_CACHE_DIR" -xf /usr/share/esq/snapshots.tar
exec esq "$@"
