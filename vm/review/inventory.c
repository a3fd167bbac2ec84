#include "vm/review/inventory.h"

#include <limits.h>
#include <sys/stat.h>

#include "util/text.h"

int tree_compare(const char *a, const char *b)
{
	while (*a && *a == *b)
		a++, b++;

	int left = *a == '/' ? 1 : *a ? (unsigned char)*a + 1 : 0;
	int right = *b == '/' ? 1 : *b ? (unsigned char)*b + 1 : 0;

	return left - right;
}

bool tree_holds(const char *top, const char *path)
{
	const char *rest = skip_prefix(path, top);

	return !*top || (rest && (!*rest || *rest == '/'));
}

static int by_path(const void *a, const void *b)
{
	return tree_compare(((const struct listed *)a)->path, ((const struct listed *)b)->path);
}

const struct listed *listed_find(const struct listed_set *set, const char *path)
{
	const struct listed key = { .path = (char *)path };

	return set->count ? bsearch(&key, set->items, set->count, sizeof(key), by_path) : NULL;
}

const struct listed *listed_find_above(const struct listed_set *set, const char *path)
{
	AUTO(free) char *copy = xstrdup(path);

	for (;;) {
		const struct listed *found = listed_find(set, copy);
		char *slash = strrchr(copy, '/');

		if (found || !slash)
			return found;
		*slash = '\0';
	}
}

void listed_encode_agreed(struct buf *out, const char *path, uint64_t stamp,
			  const struct cow_base *base)
{
	size_t start = record_begin(out, COW_ENTRY);

	record_add_string(out, COW_TAG_PATH, path);
	record_add_number(out, COW_TAG_STAMP, stamp);
	if (base)
		cow_base_add(out, base);
	record_end(out, start);
}

void listed_encode(struct buf *out, const char *path, uint64_t stamp)
{
	listed_encode_agreed(out, path, stamp, NULL);
}

bool tree_is_tidy(const char *path, size_t max_depth, size_t max_name)
{
	for (size_t depth = 0; depth < max_depth; depth++) {
		size_t len = strcspn(path, "/");

		if (!len || len > max_name || (len <= 2 && strspn(path, ".") == len))
			return false;
		if (!path[len])
			return true;
		path += len + 1;
	}
	return false;
}

static bool nonsense(struct err *err)
{
	return err_set(err, ERR_FAILED, "the guest's list of changes makes no sense");
}

static bool add(struct listed_set *set, const struct record *record, struct err *err)
{
	AUTO(free) char *path = record_string(record, COW_TAG_PATH);

	if (!path || !tree_is_tidy(path, INVENTORY_MAX_DEPTH, NAME_MAX)) {
		err_set(err, ERR_FAILED,
			"the guest listed a path that is malformed or over %d deep",
			INVENTORY_MAX_DEPTH);
		return err_hint(err, "remove it in the guest, or use esq discard --no-keep");
	}
	if (set->count == INVENTORY_MAX_ENTRIES) {
		err_set(err, ERR_FAILED, "the guest has over %d changes", INVENTORY_MAX_ENTRIES);
		return err_hint(err, "drop some with: esq discard --no-keep -- PATH");
	}
	if (set->count == set->capacity) {
		set->capacity = 2 * set->capacity + 16;
		set->items = xreallocarray(set->items, set->capacity, sizeof(*set->items));
	}
	set->items[set->count++] = (struct listed){
		.path = take_ptr(&path),
		.size = record_number(record, COW_TAG_SIZE),
		.stamp = record_number(record, COW_TAG_STAMP),
		.mode = (uint32_t)record_number(record, COW_TAG_MODE) & (S_IFMT | ACCESSPERMS),
		.opaque = record_number(record, COW_TAG_OPAQUE),
		.incomplete = record_number(record, COW_TAG_INCOMPLETE),
		.base = cow_base_of(record),
	};
	return true;
}

static void sort(struct listed_set *set)
{
	if (set->count)
		qsort(set->items, set->count, sizeof(*set->items), by_path);
}

static bool is_tree(const struct listed_set *entries)
{
	for (size_t i = 0; i < entries->count; i++) {
		const char *path = entries->items[i].path;
		const char *slash = strrchr(path, '/');
		AUTO(free) char *dir = slash ? xstrndup(path, (size_t)(slash - path)) : NULL;
		const struct listed *parent = dir ? listed_find(entries, dir) : NULL;

		if ((i && streq(entries->items[i - 1].path, path)) ||
		    (dir && (!parent || !S_ISDIR(parent->mode))))
			return false;
	}
	return true;
}

static void note_git_objects(struct inventory *inventory, const struct record *record)
{
	AUTO(free) char *path = record_string(record, COW_TAG_PATH);

	if (path && streq(path, "objects"))
		inventory->outer_objects = true;
	else if (path && strstr(path, "modules/"))
		inventory->outer_submodule_objects = true;
}

bool inventory_parse(struct inventory *inventory, const char *data, size_t len, struct err *err)
{
	struct record record;

	for (size_t at = 0; at < len; at += RECORD_HEADER_SIZE + record.size) {
		if (record_parse(data + at, len - at, COW_RECORD_MAX, &record) != PARSE_OK)
			return nonsense(err);
		if (record.type == COW_FORMAT)
			inventory->version = record_number(&record, COW_TAG_STAMP);
		if (record.type == COW_GIT_OBJECTS)
			note_git_objects(inventory, &record);
		if (record.type == COW_ENTRY && !add(&inventory->entries, &record, err))
			return false;
		if (record.type == COW_SHADOW && !add(&inventory->shadows, &record, err))
			return false;
	}
	sort(&inventory->entries);
	sort(&inventory->shadows);
	return is_tree(&inventory->entries) || nonsense(err);
}

static void release_set(struct listed_set *set)
{
	for (size_t i = 0; i < set->count; i++)
		free(set->items[i].path);
	free(set->items);
	*set = (struct listed_set){ 0 };
}

void inventory_release(struct inventory *inventory)
{
	release_set(&inventory->entries);
	release_set(&inventory->shadows);
}
