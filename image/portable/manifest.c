#include "image/portable/manifest.h"

#include <ctype.h>

#include "image/base.h"
#include "image/checkpoint.h"
#include "image/layers.h"
#include "image/memory.h"
#include "image/portable/s3_reply.h"
#include "image/sha256.h"
#include "util/text.h"

#define ANY_SIZE ((uint64_t)MANIFEST_MAX_PARTS * PART_BYTES)
#define MAX_RAM ((uint64_t)MEMORY_MAX_MIB * MIB)

/* What the host reads into its own memory has the smaller limits. */
static const struct file_kind kinds[] = {
	{ "kernel", OF_IMAGE, NULL, 1, 1, 512 * MIB },
	{ "initrd", OF_IMAGE, NULL, 1, 1, 512 * MIB },
	{ "imageLayer", OF_IMAGE, NULL, 1, MANIFEST_MAX_LAYERS, ANY_SIZE },
	{ "layer", OF_DISK, LAYERS_PREFIX, 1, MANIFEST_MAX_LAYERS, ANY_SIZE },
	{ "reads", OF_DISK, DISK_READS, 0, 1, 256 * MIB },
	{ "memory", OF_MEMORY, MEMORY_FILE, 1, 1, MAX_RAM },
	{ "pages", OF_MEMORY, "pages-", 0, MEMORY_MAX_PAGE_FILES, MAX_RAM },
	{ "state", OF_MEMORY, "state", 1, 1, MAX_RAM },
	{ "mounts", OF_MEMORY, CHECKPOINT_MOUNTS, 1, 1, CHECKPOINT_MOUNTS_MAX },
};

const struct file_kind *file_kind_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (streq(name, kinds[i].name))
			return &kinds[i];
	return NULL;
}

const struct file_kind *file_kind_in_checkpoint(const char *file)
{
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		const char *rest = kinds[i].file ? skip_prefix(file, kinds[i].file) : NULL;

		if (rest && (kinds[i].max_count > 1 || !*rest))
			return &kinds[i];
	}
	return NULL;
}

struct tally {
	size_t files[ARRAY_SIZE(kinds)];
	size_t parts;
};

static bool check_parts(const cJSON *parts, uint64_t size, struct tally *tally, struct err *err)
{
	const cJSON *part;
	uint64_t count = 0;

	cJSON_ArrayForEach(part, parts) {
		if (!cJSON_IsNull(part) &&
		    !(json_string(part) && sha256_is_valid(json_string(part))))
			return err_set(err, ERR_INVALID, "a part's name is no SHA-256");
		count++;
	}
	if (!cJSON_IsArray(parts) || count != (size + PART_BYTES - 1) / PART_BYTES)
		return err_set(err, ERR_INVALID, "a file's parts do not add up to its size");
	tally->parts += count;
	return tally->parts <= MANIFEST_MAX_PARTS ||
	       err_set(err, ERR_INVALID, "it has more than %d parts", MANIFEST_MAX_PARTS);
}

static bool check_file(const cJSON *file, struct tally *tally, struct err *err)
{
	const struct file_kind *kind = file_kind_named(text_of(file, "kind"));
	int64_t size;

	if (!kind)
		return err_set(err, ERR_INVALID, "a file is of no known kind");
	if (++tally->files[kind - kinds] > kind->max_count)
		return err_set(err, ERR_INVALID, "it has more than %zu of the kind '%s'",
			       kind->max_count, kind->name);
	if (!json_int(json_get(file, "size"), 0, (int64_t)kind->max_bytes, &size) ||
	    !json_int(json_get(file, "dataBytes"), 0, size, &(int64_t){ 0 }))
		return err_set(err, ERR_INVALID, "the size of its %s is wrong, or above %s",
			       kind->name, format_size(kind->max_bytes).text);
	return check_parts(json_get(file, "parts"), (uint64_t)size, tally, err);
}

static bool check_files(const cJSON *manifest, struct err *err)
{
	const cJSON *files = json_get(manifest, "files"), *file;
	struct tally tally = { 0 };

	if (!cJSON_IsArray(files))
		return err_set(err, ERR_INVALID, "it lists no files");
	cJSON_ArrayForEach(file, files)
		if (!check_file(file, &tally, err))
			return false;

	bool has_memory = manifest_has(manifest, OF_MEMORY);
	const bool needs[] = {
		[OF_IMAGE] = true,
		[OF_DISK] = has_memory || manifest_has(manifest, OF_DISK),
		[OF_MEMORY] = has_memory,
	};
	const cJSON *machine = json_get(manifest, "machine");

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (needs[kinds[i].group] && tally.files[i] < kinds[i].min_count)
			return err_set(err, ERR_INVALID, "it has no %s", kinds[i].name);
	return (has_memory ? cJSON_IsObject(machine) : cJSON_IsNull(machine)) ||
	       err_set(err, ERR_INVALID, "it has only one of a machine and its memory");
}

cJSON *manifest_parse(const char *text, size_t len, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *manifest = json_parse(text, len, err);

	if (!manifest || !store_check_version(manifest, "it", MANIFEST_FORMAT, err) ||
	    !check_files(manifest, err))
		return NULL;

	AUTO(image_close) struct image *image =
		base_from_description(json_get(manifest, "image"), "its image", err);

	return image ? take_ptr(&manifest) : NULL;
}

bool manifest_has(const cJSON *manifest, enum file_group group)
{
	const cJSON *file;

	cJSON_ArrayForEach(file, json_get(manifest, "files"))
		if (file_kind_named(text_of(file, "kind"))->group == group)
			return true;
	return false;
}

uint64_t manifest_number(const cJSON *file, const char *key)
{
	int64_t number = 0;

	json_int(json_get(file, key), 0, JSON_MAX_INT, &number);
	return (uint64_t)number;
}

void manifest_add_parts(const cJSON *manifest, struct strlist *names)
{
	const cJSON *file, *part;

	cJSON_ArrayForEach(file, json_get(manifest, "files"))
		cJSON_ArrayForEach(part, json_get(file, "parts"))
			if (json_string(part))
				strlist_add(names, json_string(part));
}

bool portable_check_label(const char *label, struct err *err)
{
	if (object_name_is_plain(label) && isalnum((unsigned char)*label) &&
	    strlen(label) <= PORTABLE_LABEL_MAX)
		return true;
	err_set(err, ERR_INVALID, "'%s' cannot label an export", label);
	return err_hint(
		err,
		"use up to %d letters, digits, dots, dashes and underscores, starting with a "
		"letter or digit",
		PORTABLE_LABEL_MAX);
}

char *manifest_key(const char *label, struct err *err)
{
	return portable_check_label(label, err) ? xasprintf(PORTABLE_MANIFESTS "/%s", label) : NULL;
}

cJSON *portable_describe(struct objects *objects, const char *label, struct err *err)
{
	AUTO(free) char *key = manifest_key(label, err);
	AUTO(buf_release) struct buf text = { 0 };

	if (!key)
		return NULL;
	if (!objects_get(objects, key, MANIFEST_MAX_BYTES, &text, err)) {
		if (err->kind == ERR_NOT_FOUND)
			err_set(err, ERR_NOT_FOUND, "%s has no export '%s'",
				objects_location(objects), label);
		return NULL;
	}

	cJSON *manifest = manifest_parse(buf_str(&text), text.len, err);

	if (!manifest) {
		err_wrap(err, "cannot use the export '%s' in %s", label, objects_location(objects));
		if (!*err->hint)
			err_hint(err, "export it again, or delete %s there", key);
	}
	return manifest;
}

bool portable_remove(struct objects *objects, const char *label, struct err *err)
{
	AUTO(free) char *key = manifest_key(label, err);

	return key && objects_delete(objects, key, err);
}
