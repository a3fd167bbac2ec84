#include "agent/cow/incomplete.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>
#include <time.h>

#include "agent/cow/in_use.h"

#define HAS_LABELS "crashed"

/* It holds the file's mtime and size, so a write ends it and a rename does not. */
#define XATTR_LABEL "trusted.esq.incomplete"

static void make_empty(int store, const char *name)
{
	AUTO(close) int fd = openat(store, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	futimens(fd, NULL);
}

bool incomplete_has_mark(int store)
{
	return faccessat(store, COW_MARK, F_OK, 0) == 0;
}

/* The journal has this before any change that follows, so it needs no sync. */
void incomplete_begin(int store)
{
	make_empty(store, COW_MARK);
}

/* The agent and a task may sync at once, and a mark is only true after the sync that follows it. */
static char *draft_path(const char *key)
{
	return xasprintf(COW_STORE_DIR "/%s/" COW_MARK ".%s", key,
			 gettid() == getpid() ? "task" : "new");
}

static bool draft_mark(const char *key, struct timespec began)
{
	AUTO(layers_close) struct layers layers = LAYERS_INIT;
	AUTO(strlist_release) struct strlist paths = { 0 };
	AUTO(buf_release) struct buf inodes = { 0 };
	AUTO(free) char *draft = draft_path(key);
	struct stat st;

	if (!layers_open_store(&layers, key))
		return false;
	list_files_in_use(&layers, true, &paths);
	for (size_t i = 0; i < paths.count; i++)
		if (stat_in(layers.upper, paths.items[i], &st))
			buf_add(&inodes, &st.st_ino, sizeof(st.st_ino));

	AUTO(close) int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	return write(fd, buf_str(&inodes), inodes.len) == (ssize_t)inodes.len &&
	       futimens(fd, (struct timespec[]){ began, began }) == 0;
}

static void publish_mark(const char *key)
{
	AUTO(free) char *draft = draft_path(key);
	AUTO(free) char *mark = xasprintf(COW_STORE_DIR "/%s/" COW_MARK, key);
	AUTO(close) int fd = rename(draft, mark) == 0 ? open(mark, O_RDONLY | O_CLOEXEC) : -1;

	fsync(fd);
}

bool incomplete_sync(void)
{
	AUTO(close) int root = open_dir_in(AT_FDCWD, "/");
	AUTO(strlist_release) struct strlist keys = { 0 };
	struct timespec began;

	layers_list_mounted(&keys);
	if (keys.count)
		wait_for_tick();
	clock_gettime(CLOCK_REALTIME_COARSE, &began);
	for (size_t i = keys.count; i--;)
		if (!draft_mark(keys.items[i], began))
			strlist_remove(&keys, i);
	if (syncfs(root) < 0)
		return false;
	for (size_t i = 0; i < keys.count; i++)
		publish_mark(keys.items[i]);
	return true;
}

struct label {
	uint64_t mtime, size;
};

/* A directory stands for the removal of what the host has in it, which no write takes back. */
static struct label label_of(const struct stat *st)
{
	if (S_ISDIR(st->st_mode))
		return (struct label){ 0 };
	return (struct label){ time_ns(st->st_mtim), (uint64_t)st->st_size };
}

struct search {
	int upper;
	bool has_mark;
	uint64_t synced_at;
	struct buf writers;
};

static bool may_be_cut_short(const struct search *search, const struct stat *st)
{
	if (!search->has_mark)
		return S_ISREG(st->st_mode) && !st->st_size;
	for (size_t at = 0; at + sizeof(st->st_ino) <= search->writers.len;
	     at += sizeof(st->st_ino))
		if (memcmp(search->writers.data + at, &st->st_ino, sizeof(st->st_ino)) == 0)
			return true;
	return time_ns(st->st_ctim) >= search->synced_at;
}

static void label_tree(const struct search *search, const char *dir)
{
	AUTO(strlist_release) struct strlist paths = { 0 };
	struct stat st;

	list_in(search->upper, dir, &paths);
	for (size_t i = 0; i < paths.count; i++) {
		const char *path = paths.items[i];

		if (!stat_in(search->upper, path, &st))
			continue;
		if (may_be_cut_short(search, &st) && !is_merged_dir(search->upper, path, &st)) {
			AUTO(free) char *full = path_in(search->upper, path);
			struct label label = label_of(&st);

			lsetxattr(full, XATTR_LABEL, &label, sizeof(label), 0);
		}
		if (S_ISDIR(st.st_mode))
			label_tree(search, path);
	}
}

static void label_store(int stores, const char *key)
{
	AUTO(close) int store = open_dir_in(stores, key);
	AUTO(close) int upper = open_dir_in(store, "upper");
	AUTO(close) int mark = openat(store, COW_MARK, O_RDONLY | O_CLOEXEC);
	struct search search = { upper };
	struct stat st;

	search.has_mark = fstat(mark, &st) == 0 && read_to_end(mark, &search.writers);
	search.synced_at = search.has_mark ? time_ns(st.st_mtim) : 0;
	make_empty(store, HAS_LABELS);
	label_tree(&search, "");
	buf_release(&search.writers);
}

void incomplete_find(void)
{
	AUTO(close) int stores = open_dir_in(AT_FDCWD, COW_STORE_DIR);
	AUTO(strlist_release) struct strlist keys = { 0 };

	list_in(stores, "", &keys);
	for (size_t i = 0; i < keys.count; i++)
		label_store(stores, keys.items[i]);
}

bool incomplete_has_any(int store)
{
	return faccessat(store, HAS_LABELS, F_OK, 0) == 0;
}

bool is_incomplete(int upper, const char *path, const struct stat *st)
{
	AUTO(free) char *full = path_in(upper, path);
	struct label label, now = label_of(st);

	return lgetxattr(full, XATTR_LABEL, &label, sizeof(label)) == sizeof(label) &&
	       memcmp(&label, &now, sizeof(label)) == 0;
}
