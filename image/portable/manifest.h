/* An export's manifest (docs/formats.md). It names files by their kind alone, never by a path. */
#ifndef ESQ_IMAGE_PORTABLE_MANIFEST_H
#define ESQ_IMAGE_PORTABLE_MANIFEST_H

#include "image/portable/portable.h"

#define MANIFEST_FORMAT 1
#define MANIFEST_MAX_BYTES (64 * MIB)
#define MANIFEST_MAX_PARTS 500000
#define MANIFEST_MAX_LAYERS 256 /* of the image, and again of the checkpoint */
#define PART_BYTES (2 * MIB)

enum file_group {
	OF_IMAGE,
	OF_DISK,
	OF_MEMORY, /* all that only a VM which goes on needs */
};

struct file_kind {
	const char *name;
	enum file_group group;
	const char *file; /* in a checkpoint: its name, or how the names of several start */
	size_t min_count, max_count; /* if there is anything of that group */
	uint64_t max_bytes;
};

/* NULL if there is none. */
const struct file_kind *file_kind_named(const char *name);
const struct file_kind *file_kind_in_checkpoint(const char *file);

/* Checks all that can be checked without the parts. The caller frees it. */
cJSON *manifest_parse(const char *text, size_t len, struct err *err);

/* The rest take a manifest, or one of its files, that has passed. */
bool manifest_has(const cJSON *manifest, enum file_group group);
uint64_t manifest_number(const cJSON *file, const char *key);

/* Adds the name of each part, so some perhaps twice. */
void manifest_add_parts(const cJSON *manifest, struct strlist *names);

/* The manifest's key, for the caller to free. Refuses a label that is not one. */
char *manifest_key(const char *label, struct err *err);

#endif
