/* What holds for any manifest and any answer of S3. The unit test and the fuzzer share it. */
#ifndef ESQ_TESTS_UNIT_PORTABLE_RULES_H
#define ESQ_TESTS_UNIT_PORTABLE_RULES_H

#include <assert.h>

#include "image/portable/manifest.h"
#include "image/portable/s3_reply.h"
#include "util/text.h"

/* Returns whether it passed. Then an import can walk its parts with no further check. */
static inline bool check_any_manifest(const char *text, size_t len)
{
	struct err err = { 0 };
	AUTO(cJSON_Delete) cJSON *manifest = manifest_parse(text, len, &err);
	AUTO(strlist_release) struct strlist names = { 0 };
	const cJSON *file;

	assert(manifest || *err.message);
	cJSON_ArrayForEach(file, json_get(manifest, "files")) {
		const struct file_kind *kind = file_kind_named(text_of(file, "kind"));
		uint64_t size = manifest_number(file, "size");
		uint64_t room = (uint64_t)cJSON_GetArraySize(json_get(file, "parts")) * PART_BYTES;

		assert(kind && size <= kind->max_bytes && size <= room && room - size < PART_BYTES);
		assert(manifest_number(file, "dataBytes") <= size);
	}
	manifest_add_parts(manifest, &names);
	for (size_t i = 0; i < names.count; i++)
		assert(strlen(names.items[i]) == 64 &&
		       strspn(names.items[i], "0123456789abcdef") == 64);
	assert(!manifest || !manifest_has(manifest, OF_MEMORY) || manifest_has(manifest, OF_DISK));
	return manifest != NULL;
}

static inline bool add_listed(const struct object_info *object, void *names, struct err *err)
{
	(void)err;
	assert(*object->name && *object->name != '.' && !strchr(object->name, '/'));
	strlist_add(names, object->name);
	return true;
}

static inline void check_any_reply(const char *xml)
{
	AUTO(strlist_release) struct strlist names = { 0 };
	AUTO(free) char *next = NULL;
	AUTO(free) char *code = s3_error_code(xml);
	struct err err = { 0 };

	assert(s3_read_listing(xml, "p/", add_listed, &names, &next, &err) || *err.message);
	assert(!next || *next);
	assert(strlen(code) <= 64 && !strpbrk(code, " <\n\33"));
}

#endif
