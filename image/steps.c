#include "image/steps.h"

#include <sodium.h>
#include <stdio.h>
#include <sys/stat.h>

#include "image/layers.h"
#include "util/files.h"

#define RECORD "step.json"
#define RECORD_VERSION 1
#define WORKSHOP_PREFIX "build-"

struct keeping {
	const char *image_id;
	const struct step_result *result;
};

struct aged_step {
	const char *entry;
	int64_t last_use;
};

void step_result_release(struct step_result *result)
{
	strlist_release(&result->layers);
}

static cJSON *read_record(const char *entry)
{
	return store_read_record(entry, RECORD, RECORD_VERSION, &(struct err){ 0 });
}

int steps_find(const struct store *store, const char *key, struct step_result *result)
{
	AUTO(free) char *entry = xasprintf("%s/" STEPS_FOLDER "/%s", store->cache, key);
	AUTO(close) int hold = store_ensure(entry, NULL, NULL, &(struct err){ 0 });
	AUTO(cJSON_Delete) cJSON *record = hold < 0 ? NULL : read_record(entry);
	const char *id = json_string(json_get(record, "id"));
	int64_t count;

	/* Cache cleaners delete single files. */
	if (!id || !json_int(json_get(record, "layers"), 0, JSON_MAX_INT, &count) ||
	    !layers_list(entry, &result->layers, &(struct err){ 0 }) ||
	    result->layers.count != (uint64_t)count)
		return -1;
	snprintf(result->id.text, sizeof(result->id.text), "%s", id);
	return take_fd(&hold);
}

static bool fill_entry(const char *staging, void *context, struct err *err)
{
	const struct keeping *keeping = context;
	const struct strlist *layers = &keeping->result->layers;
	AUTO(cJSON_Delete) cJSON *record = cJSON_CreateObject();
	AUTO(free) char *path = path_join(staging, RECORD);

	for (size_t i = 0; i < layers->count; i++)
		if (!layers_add_frozen(staging, layers->items[i], err))
			return false;
	json_add_int(record, "version", RECORD_VERSION);
	json_add_string(record, "id", keeping->result->id.text);
	json_add_string(record, "image", keeping->image_id);
	json_add_int(record, "layers", (int64_t)layers->count);
	return json_write_file(path, record, err);
}

bool steps_keep(const struct store *store, const char *key, const char *image_id,
		const struct step_result *result, struct err *err)
{
	AUTO(free) char *entry = xasprintf("%s/" STEPS_FOLDER "/%s", store->cache, key);
	struct err failure = { 0 };

	/* A build that found it damaged has let go of it, so only a whole one can be in use. */
	if (store_replace(entry, fill_entry, &(struct keeping){ image_id, result }, &failure) ||
	    failure.kind == ERR_CONFLICT)
		return true;
	*err = failure;
	return err_wrap(err, "cannot cache the step");
}

static bool leave_empty(const char *staging, void *context, struct err *err)
{
	(void)staging;
	(void)context;
	(void)err;
	return true;
}

char *steps_workshop(const struct store *store, int *hold, struct err *err)
{
	AUTO(free) char *dir = xasprintf("%s/" STEPS_FOLDER "/" WORKSHOP_PREFIX "%08x%08x",
					 store->cache, randombytes_random(), randombytes_random());

	*hold = store_ensure(dir, leave_empty, NULL, err);
	return *hold < 0 ? NULL : take_ptr(&dir);
}

/* The size of those of the entry's layers that are not in seen, which then has them. */
static uint64_t count_new_bytes(const char *entry, struct buf *seen)
{
	AUTO(strlist_release) struct strlist layers = { 0 };
	uint64_t bytes = 0;
	struct stat st;

	layers_list(entry, &layers, &(struct err){ 0 });
	for (size_t i = 0; i < layers.count; i++) {
		if (stat(layers.items[i], &st) < 0)
			continue;

		AUTO(free) char *inode = xasprintf("(%ju)", (uintmax_t)st.st_ino);

		if (strstr(buf_str(seen), inode))
			continue;
		buf_add_str(seen, inode);
		bytes += (uint64_t)st.st_blocks * 512;
	}
	return bytes;
}

static int newest_first(const void *a, const void *b)
{
	const struct aged_step *left = a, *right = b;

	return (left->last_use < right->last_use) - (left->last_use > right->last_use);
}

static bool is_useless(const struct steps_cleanup *cleanup, const struct aged_step *step)
{
	AUTO(cJSON_Delete) cJSON *record = read_record(step->entry);
	const char *image_id = json_string(json_get(record, "image"));

	return !image_id || (cleanup->is_useless &&
			     cleanup->is_useless(image_id, step->last_use, cleanup->context));
}

static bool is_ours(const char *entry)
{
	const char *name = path_name(entry), *random = skip_prefix(name, WORKSHOP_PREFIX);
	const char *digits = random ? random : name;

	return strlen(digits) >= 16 && !digits[strspn(digits, "0123456789abcdef")];
}

uint64_t steps_clean(const struct store *store, const struct steps_cleanup *cleanup)
{
	AUTO(free) char *dir = path_join(store->cache, STEPS_FOLDER);
	AUTO(strlist_release) struct strlist entries = { 0 };
	AUTO(strlist_release) struct strlist unwanted = { 0 };
	AUTO(buf_release) struct buf seen = { 0 };
	struct err ignored = { 0 };
	uint64_t kept = 0, freed = 0;

	store_list(dir, &entries, &ignored);

	AUTO(free) struct aged_step *steps = xcalloc(entries.count + 1, sizeof(*steps));

	for (size_t i = 0; i < entries.count; i++)
		steps[i] = (struct aged_step){ entries.items[i], store_last_use(entries.items[i]) };
	qsort(steps, entries.count, sizeof(*steps), newest_first);
	for (const struct aged_step *step = steps; step < steps + entries.count; step++) {
		size_t seen_before = seen.len;

		if (!is_ours(step->entry))
			continue;

		uint64_t bytes = count_new_bytes(step->entry, &seen);

		if (!is_useless(cleanup, step) && (kept + bytes <= cleanup->max_bytes ||
						   step->last_use >= cleanup->spared_since)) {
			kept += bytes;
			continue;
		}
		buf_truncate(&seen, seen_before);
		strlist_add(&unwanted, step->entry);
	}
	for (size_t i = 0; i < unwanted.count; i++) {
		const char *entry = unwanted.items[i];
		uint64_t bytes = skip_prefix(path_name(entry), WORKSHOP_PREFIX)
					 ? tree_size(entry)
					 : count_new_bytes(entry, &seen);

		if (cleanup->dry_run ? store_check_unused(entry, &ignored)
				     : store_remove(entry, false, &ignored))
			freed += bytes;
	}
	return freed;
}
