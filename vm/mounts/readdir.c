/*
 * A directory is listed in the order of its names' hashes, and a hash is the offset. That needs no
 * open handle, stays right while names come and go, and holds after a restore.
 */
#include <string.h>

#include "vm/mounts/listing.h"
#include "vm/mounts/request.h"

enum {
	OFFSET_DOT = 1,
	OFFSET_DOT_DOT,
	OFFSET_FIRST_NAME,
};

/* Guests in checkpoints hold these, so the hash must never change. */
static uint64_t offset_of(const char *name)
{
	static const unsigned char key[crypto_shorthash_siphash24_KEYBYTES];
	uint64_t hash;

	crypto_shorthash_siphash24((unsigned char *)&hash, (const unsigned char *)name,
				   strlen(name), key);
	return (hash >> 2) + OFFSET_FIRST_NAME;
}

static int by_offset(const void *a, const void *b)
{
	const struct listing_item *left = a, *right = b;

	return (left->offset > right->offset) - (left->offset < right->offset);
}

static int read_listing(const struct dir *dir, struct listing *listing)
{
	struct strlist *names = &listing->names;
	int error = dir_read(dir, names);

	if (error)
		return error;

	/* pnpm's store is left out, or git would add it. */
	if (dir->fs->globs.patterns[GLOB_GUEST_ONLY].count) {
		for (struct name *name = LIST_FIRST(&dir->node->children); name;
		     name = LIST_NEXT(name, in_dir))
			if (name->node->guest_only && !is_pnpm_store(dir->node, name->text))
				strlist_add(names, name->text);
		strlist_sort_unique(names);
	}
	listing->dir = dir->node;
	listing->items = xcalloc(names->count + 1, sizeof(*listing->items));
	for (size_t i = 0; i < names->count; i++)
		listing->items[i] =
			(struct listing_item){ offset_of(names->items[i]), names->items[i] };
	qsort(listing->items, names->count, sizeof(*listing->items), by_offset);
	return 0;
}

static size_t first_after(const struct listing *listing, uint64_t offset)
{
	size_t low = 0, high = listing->names.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (listing->items[middle].offset <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static size_t record_size(const char *name)
{
	return sizeof(struct listed_out) + (strlen(name) + 7) / 8 * 8;
}

static bool fits(const struct request *request, const char *name)
{
	return request->reply->len + record_size(name) <= request->in.io.size;
}

/* Returns where the record starts. */
static size_t add_record(struct buf *reply, struct listed_out *record, const char *name)
{
	static const char padding[8];
	size_t start = reply->len;

	record->name_len = (uint32_t)strlen(name);
	buf_add(reply, record, sizeof(*record));
	buf_add_str(reply, name);
	buf_add(reply, padding, start + record_size(name) - reply->len);
	return start;
}

static size_t add_dots(struct request *request)
{
	const struct node *parent = node_parent(request->node);
	size_t last = 0;

	for (uint64_t offset = request->in.io.offset + 1; offset <= OFFSET_DOT_DOT; offset++) {
		struct listed_out record = {
			.ino = node_ino(offset == OFFSET_DOT || !parent ? request->node : parent),
			.next_offset = offset,
			.type = S_IFDIR >> 12,
		};

		last = add_record(request->reply, &record, offset == OFFSET_DOT ? "." : "..");
	}
	return last;
}

/* False if the guest is not to see the name. One that cannot have a node is listed without. */
static bool describe(const struct request *request, const struct dir *dir,
		     const struct listing_item *item, struct listed_out *record)
{
	const struct name *asked =
		dir->node->awaits_listing ? name_find(dir->fs, dir->node, item->name) : NULL;

	/* Given a node, the kernel would stop here until the delayed lookup of this name is done.
	 */
	record->next_offset = item->offset;
	if (asked) {
		record->ino = node_ino(asked->node);
		record->type = asked->node->identity.type >> 12;
		return true;
	}

	int error = fill_entry(request, &record->entry, dir, item->name);

	record->ino = error ? item->offset : record->entry.attr.ino;
	record->type = (record->entry.attr.mode & S_IFMT) >> 12;
	return error != ENOENT;
}

/* Returns whether it reached the end. */
static bool add_records(struct request *request, const struct dir *dir,
			const struct listing *listing)
{
	const uint64_t end = FILES_LISTING_END;
	size_t last = add_dots(request);

	for (size_t i = first_after(listing, request->in.io.offset); i < listing->names.count;
	     i++) {
		struct listed_out record = { 0 };

		if (!fits(request, listing->items[i].name))
			return false;
		if (describe(request, dir, &listing->items[i], &record))
			last = add_record(request->reply, &record, listing->items[i].name);
	}
	if (request->reply->len)
		memcpy(request->reply->data + last + offsetof(struct listed_out, next_offset), &end,
		       sizeof(end));
	return true;
}

int serve_readdirplus(struct request *request)
{
	AUTO(dir_close) struct dir dir = DIR_INIT;
	AUTO(listing_free) struct listing *listing = listing_take(request->fs, request->node);
	const struct io_in *in = &request->in.io;

	if (in->size < KIB || in->size > FILES_DATA_MAX)
		return EINVAL;
	if (in->offset >= FILES_LISTING_END)
		return 0;

	int error = dir_open(&dir, request->fs, request->node);

	if (!error && (!listing || !in->offset)) {
		listing_free(listing);
		listing = xcalloc(1, sizeof(*listing));
		error = read_listing(&dir, listing);
	}
	if (error)
		return error;
	dir.node->lone_lookups = LISTED;
	dir.node->files_read = 0;
	if (!add_records(request, &dir, listing))
		listing_keep(request->fs, take_ptr(&listing));
	if (dir.node->awaits_listing)
		release_replies(request->fs, dir.node->id);
	dir.node->awaits_listing = false;
	return 0;
}
