#!/bin/sh
# Usage: oci-archive.sh OUT NAME CONFIG FOLDER...
# Writes an OCI archive with one layer for each FOLDER. CONFIG is the JSON of the image's "config".
# The same files give the same digests, so a registry or a node takes only the layers that changed.
# Files keep their times, by which esq knows a QEMU again.
set -eu

out=$1 name=$2 config=$3
shift 3
work=$(mktemp -d "$out.XXXXXX")
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/blobs/sha256"
type=application/vnd.oci.image

# Keeps the file "blob", and sets digest and the fields that describe it.
add_blob() {
	digest=sha256:$(sha256sum <"$work/blob" | cut -d' ' -f1)
	fields="\"mediaType\":\"$type.$1\",\"digest\":\"$digest\",\"size\":$(wc -c <"$work/blob")"
	mv "$work/blob" "$work/blobs/sha256/${digest#*:}"
}

layers='' digests=''
for folder in "$@"; do
	find "$folder" -type d -exec touch -d @0 {} +
	tar -C "$folder" --sort name --owner 0 --group 0 --numeric-owner \
		--mode u+w,a+rX,go-w,a-s -cf "$work/blob" .
	add_blob layer.v1.tar
	layers="${layers:+$layers,}{$fields}" digests="${digests:+$digests,}\"$digest\""
done

printf '{"architecture":"%s","os":"linux","config":%s,"rootfs":{"type":"layers","diff_ids":[%s]}}' \
	"$(dpkg --print-architecture)" "$config" "$digests" >"$work/blob"
add_blob config.v1+json
printf '{"schemaVersion":2,"mediaType":"%s","config":{%s},"layers":[%s]}' \
	"$type.manifest.v1+json" "$fields" "$layers" >"$work/blob"
add_blob manifest.v1+json
printf '{"schemaVersion":2,"manifests":[{%s,"annotations":{"%s":"%s","%s":"%s"}}]}' "$fields" \
	io.containerd.image.name "$name" org.opencontainers.image.ref.name "${name##*:}" \
	>"$work/index.json"
echo '{"imageLayoutVersion":"1.0.0"}' >"$work/oci-layout"
tar -C "$work" -cf "$work/archive" oci-layout index.json blobs
mv "$work/archive" "$out"
