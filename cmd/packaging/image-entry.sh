#!/bin/sh
# The image's entry point. A tree of links stands in for its templates, which esq can then pin
# with no copy, so that all the pods of a node share those files and their cache.
set -eu
cp -rsn /usr/share/esq/seed/. "$HOME"
exec esq "$@"
