#include "vm/review/merge.h"

#include "util/text.h"
#include "vm/mounts/fingerprint.h"
#include "vm/mounts/originals.h"
#include "vm/review/host_git.h"

/*
 * With any other kind of base, the guest's edit may have started from an older version, and a merge
 * would take that for the removal of the host's lines.
 */
static bool may_merge(const struct change *change, const struct cow_base *base)
{
	return base->kind == BASE_CONTENT && S_ISREG(base->mode) && S_ISREG(change->old_mode) &&
	       S_ISREG(change->new_mode) && !change->incomplete && !is_in_git_dir(change->path) &&
	       (change->old_mode == base->mode || change->old_mode == change->new_mode) &&
	       MAX(change->old_size, change->size) <= ORIGINAL_MAX_BYTES;
}

static bool is_base(const struct buf *content, const struct cow_base *base)
{
	struct cow_base found = fingerprint_of_data(base->mode, buf_str(content), content->len);

	return memcmp(found.digest, base->digest, sizeof(found.digest)) == 0;
}

/* There is no copy if the host's edit came before the guest's, but git may have that version. */
static bool find_base(const struct buf *originals, const struct folder *folder, const char *path,
		      const struct cow_base *base, struct buf *content)
{
	originals_find(originals, base, content);
	for (const char *const *place = STRINGS("", "HEAD"); *place && !is_base(content, base);
	     place++) {
		AUTO(free) char *blob = xasprintf("%s:./%s", *place, path);

		buf_truncate(content, 0);
		host_git(folder->host_path,
			 &(struct git_call){ STRINGS("cat-file", "blob", blob),
					     .max_output = ORIGINAL_MAX_BYTES },
			 content, &(struct err){ 0 });
	}
	return is_base(content, base);
}

static void merge(struct change *change, struct folder *folder, const struct buf *base)
{
	AUTO(buf_release) struct buf host = { 0 };
	AUTO(buf_release) struct buf merged = { 0 };
	struct err unused = { 0 };

	if (!folder_read(folder, change->path, change->old_mode, &host, &unused))
		return;

	const struct git_call call = {
		STRINGS("merge-file", "--stdout", "--quiet", "/dev/fd/3", "/dev/fd/4", "/dev/fd/5"),
		.files = { { buf_str(&host), host.len },
			   { buf_str(base), base->len },
			   { change->data, change->size } },
		.max_output = 2 * ORIGINAL_MAX_BYTES,
	};

	if (!host_git("/", &call, &merged, &unused))
		return;
	change->conflict = false;
	change->agreed = change->old_mode == change->new_mode && merged.len == host.len &&
			 memcmp(buf_str(&merged), buf_str(&host), host.len) == 0;
	change->guest_data = change->data;
	change->guest_size = change->size;
	change->size = merged.len;
	change->data = change->merged = buf_detach(&merged);
}

void changes_merge(struct changes *changes, struct folder *folder,
		   const struct inventory *inventory, struct reads *reads)
{
	AUTO(buf_release) struct buf originals = { 0 };

	for (size_t i = 0, tries = 0; i < changes->count && tries < MERGE_TRIES_MAX; i++) {
		struct change *change = &changes->items[i];
		const struct listed *shadow =
			change->conflict ? listed_find(&inventory->shadows, change->path) : NULL;
		AUTO(buf_release) struct buf base = { 0 };

		if (!shadow || !may_merge(change, &shadow->base))
			continue;
		if (!tries++)
			originals_load(reads_home(reads), &originals);
		if (find_base(&originals, folder, change->path, &shadow->base, &base))
			merge(change, folder, &base);
	}
}
