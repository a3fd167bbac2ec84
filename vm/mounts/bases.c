/* Answers COW_ASK. */
#include "vm/mounts/bases.h"

#include <fcntl.h>
#include <limits.h>

#include "util/files.h"
#include "util/text.h"
#include "vm/mounts/fingerprint.h"
#include "vm/mounts/originals.h"

#define ANSWER_MAX (64 * MIB)

struct found {
	char *path;
	const char *top; /* the path that was asked for */
	struct cow_base there; /* what the host has now */
	struct cow_base read; /* if was_read */
	bool was_read;
};

struct search {
	struct fs *fs;
	const char *key, *top;
	struct found *items;
	size_t count, capacity;
	uint64_t bytes_read, path_bytes;
};

static size_t add(struct search *search, const char *path, int dir, const struct host_stat *st)
{
	struct found found = { .path = xstrdup(path), .top = search->top };
	struct reading reading;

	if (!st) {
		found.there.kind = BASE_UNKNOWN;
	} else if (S_ISREG(st->mode) && search->bytes_read >= BASES_READ_MAX) {
		found.there = fingerprint_of_inode(st);
	} else {
		found.there = fingerprint_at(dir, path_name(path), st);
		search->bytes_read += found.there.kind == BASE_CONTENT ? st->size : 0;
	}

	/* The guest may make its own output again after the host has cleared it away. */
	found.was_read = reads_find(search->fs->reads, search->key, path, &reading) &&
			 !(reading.only_applied && found.there.kind == BASE_ABSENT);
	found.read = reading.version;
	if (search->count == search->capacity) {
		search->capacity = 2 * search->capacity + 16;
		search->items = xreallocarray(search->items, search->capacity, sizeof(found));
	}
	search->path_bytes += strlen(path);
	search->items[search->count] = found;
	return search->count++;
}

static bool has_room(const struct search *search, const char *dir)
{
	return search->count < BASES_PER_ANSWER_MAX && search->path_bytes < ANSWER_MAX &&
	       strlen(dir) < GUEST_PATH_MAX;
}

/* Adds the name and all below it. What the guest cannot see counts as absent. */
static void add_tree(struct search *search, const struct dir *dir, const char *path)
{
	const char *name = path_name(path);
	struct host_stat st;
	int error = dir_stat(dir, name, &st);

	if (error)
		st = (struct host_stat){ 0 };

	/* The guest must not learn a hidden name. */
	if (error == ENOENT && path != search->top)
		return;

	size_t index = add(search, path, dir->fd, !error || error == ENOENT ? &st : NULL);

	if (path == search->top && S_ISREG(st.mode) && st.size <= ORIGINAL_MAX_BYTES &&
	    search->items[index].there.kind == BASE_CONTENT)
		originals_add_file(reads_home(search->fs->reads), dir->fd, name,
				   &search->items[index].there);
	if (!S_ISDIR(st.mode))
		return;

	AUTO(dir_close) struct dir inner = { dir->fs, .fd = host_open_dir(dir->fd, name) };
	AUTO(strlist_release) struct strlist names = { 0 };
	bool whole = inner.fd >= 0 && !dir_read(&inner, &names);

	globs_step(&dir->fs->globs, &dir->globs, name, &inner.globs);
	for (size_t i = 0; i < names.count && (whole = whole && has_room(search, path)); i++) {
		AUTO(free) char *below = path_join(path, names.items[i]);

		add_tree(search, &inner, below);
	}
	if (!whole)
		search->items[index].there.kind = BASE_UNKNOWN;
}

static bool is_name(const char *name)
{
	return *name && !streq(name, ".") && !streq(name, "..");
}

static void add_asked(struct search *search, const struct share *share, const char *path)
{
	AUTO(dir_close) struct dir dir = dir_of_share(search->fs, share);
	AUTO(free) char *names = xstrdup(path);
	char *rest = names, *name = strsep(&rest, "/");
	int error = dir.fd < 0 ? errno : 0;

	for (; rest && !error; name = strsep(&rest, "/"))
		error = is_name(name) ? dir_descend(&dir, name) : ESTALE;
	search->top = path;
	if (!error && is_name(name))
		add_tree(search, &dir, path);
	else if (error == ESTALE)
		add(search, path, -1, &(struct host_stat){ 0 });
	else
		add(search, path, -1, NULL);
}

static struct cow_base choose(struct fs *fs, const struct share *share, const struct found *found)
{
	bool in_doubt = is_in_doubt(fs, share, found->top, found->path);
	struct cow_base base = found->read;

	/* No file that the guest once read there says anything of what is in a directory. */
	if (!found->was_read || found->there.kind == BASE_DIRECTORY ||
	    found->there.kind == BASE_UNKNOWN)
		return in_doubt ? (struct cow_base){ BASE_UNKNOWN } : found->there;

	/* The guest takes the mode from the file as it is, whatever it has read. */
	if (!in_doubt && S_ISREG(base.mode) && S_ISREG(found->there.mode))
		base.mode = found->there.mode;
	return base;
}

static void answer(struct fs *fs, struct share *share, const char *paths)
{
	AUTO(free) char *key = mount_spec_cow_key(&share->spec);
	struct search search = { fs, key };

	for (const char *path = paths; *path; path += strlen(path) + 1)
		add_asked(&search, share, path);

	/* Only now, so that it covers all that the host did before the search saw a file. */
	fs_catch_up(fs);
	buf_release(&share->answer);
	for (size_t i = 0; i < search.count; i++) {
		struct cow_base base = choose(fs, share, &search.items[i]);

		cow_add_shadow(&share->answer, search.items[i].path, &base);
		free(search.items[i].path);
	}
	free(search.items);
}

int serve_ioctl(struct request *request)
{
	struct share *share = request->node->share;
	const char *paths = request->rest;

	if (request->in.ioctl.command != COW_ASK || !share->spec.copy_on_write)
		return ENOTTY;
	if (request->rest_len != COW_ASK_SIZE || paths[COW_ASK_SIZE - 1] || paths[COW_ASK_SIZE - 2])
		return EINVAL;
	if (*paths)
		answer(request->fs, share, paths);

	struct ioctl_out out = { .result = (int32_t)share->answer.len };
	size_t len = MIN(share->answer.len, COW_ASK_SIZE);

	buf_add(request->reply, &out, sizeof(out));
	buf_add(request->reply, buf_str(&share->answer), len);
	buf_consume(&share->answer, len);
	if (!share->answer.len)
		buf_release(&share->answer);
	return 0;
}
