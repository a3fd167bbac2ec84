/* Notes which version of a file the guest reads in a copy-on-write mount. */
#include "vm/mounts/bases.h"

#include <string.h>

#include "vm/mounts/fingerprint.h"

static bool is_noted(const struct node *node)
{
	return node->share->spec.copy_on_write;
}

void reading_notice_seek(const struct request *request)
{
	struct bases *bases = &request->fs->bases;

	if (is_noted(request->node) && !request->in.lseek.offset &&
	    request->in.lseek.whence == GUEST_SEEK_DATA)
		bases->seekers[bases->seeks++ % ARRAY_SIZE(bases->seekers)] =
			(struct seeker){ request->node->id, request->header.pid };
}

/* The overlay looks for a file's first data before it copies it. Hardly any program does. */
static bool is_copy(const struct request *request)
{
	struct bases *bases = &request->fs->bases;

	for (size_t i = 0; i < ARRAY_SIZE(bases->seekers); i++) {
		struct seeker *seeker = &bases->seekers[i];

		if (seeker->node == request->node->id && seeker->pid == request->header.pid) {
			seeker->node = 0;
			return true;
		}
	}
	return false;
}

/*
 * Programs know the old version, and the overlay has copied the new one. If the guest's file still
 * starts with all of that, it has only been added to; unless the old version starts with it too.
 */
static struct reading as_copied(const struct reading *old, struct reading copy)
{
	if (memcmp(old->version.digest, copy.version.digest, sizeof(copy.version.digest)) == 0)
		return *old;

	bool may_be_shortened =
		copy.size < old->size &&
		memcmp(old->head, copy.head, MIN(copy.size, sizeof(copy.head))) == 0;

	if (may_be_shortened || copy.version.kind != BASE_CONTENT ||
	    old->version.kind == BASE_COPIED)
		return *old;
	copy.version.kind = BASE_COPIED;
	return copy;
}

enum manner {
	READ_FROM_START,
	READ_BY_OVERLAY,
	READ_IN_PART, /* so what the guest knew of the rest stands */
};

/* Under each name, since the guest has one cache for them all. */
static int note(const struct request *request, const struct node *node, struct reading reading,
		enum manner manner)
{
	AUTO(free) char *key = mount_spec_cow_key(&node->share->spec);
	AUTO(strlist_release) struct strlist paths = { 0 };

	for (struct name *name = LIST_FIRST(&node->names); name; name = LIST_NEXT(name, of_node)) {
		char *path = bases_path_in(name->dir, name->text);

		if (path)
			strlist_add_owned(&paths, path);
	}
	doubts_add_old_paths(request->fs, node, &paths);
	for (size_t i = 0; i < paths.count; i++) {
		const char *path = paths.items[i];
		struct reading old, new = reading;

		if (manner != READ_FROM_START && reads_find(request->fs->reads, key, path, &old))
			new = manner == READ_BY_OVERLAY ? as_copied(&old, reading) : old;
		if (!reads_put(request->fs->reads, key, path, &new))
			return errno;
	}
	return 0;
}

int reading_notice_file(const struct request *request)
{
	struct node *node = request->node;
	bool in_part = request->in.io.offset;
	struct host_stat st;

	if (!is_noted(node) || (in_part && reading_is_known(request->fs, node)))
		return 0;
	if (!host_stat(node->fd, "", &st))
		return errno;

	struct reading reading = { fingerprint_of_file(node->fd, &st), st.size };

	if (pread(node->fd, reading.head, sizeof(reading.head), 0) < 0)
		return errno;

	/* There is no telling what the guest gets for which path. Its next read must come here. */
	notice_stat(request->fs, node, &st);
	if (reading_is_in_doubt(request->fs, node)) {
		reading.version = (struct cow_base){ BASE_UNKNOWN };
		drop_cached(request->fs, node);
	}
	return note(request, node, reading,
		    in_part            ? READ_IN_PART
		    : is_copy(request) ? READ_BY_OVERLAY
				       : READ_FROM_START);
}

int reading_notice_link(const struct request *request)
{
	const struct buf *target = request->reply;

	if (!is_noted(request->node))
		return 0;
	return note(request, request->node,
		    (struct reading){ fingerprint_of_data(S_IFLNK, target->data, target->len) },
		    READ_FROM_START);
}

void reading_notice_attributes(const struct request *request, const struct node *node,
			       const struct host_stat *st)
{
	struct reading reading;

	if (!is_noted(node) || node_is_dir(node))
		return;
	if (S_ISREG(st->mode) && !st->size)
		note(request, node, (struct reading){ fingerprint_of_data(st->mode, "", 0) },
		     READ_IN_PART);
	else if (st->nlink > 1 && reading_find(request->fs, node, &reading))
		note(request, node, reading, READ_IN_PART);
}
