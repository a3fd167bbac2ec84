/*
 * A file server over a few directories, a hand that speaks to it as a guest would, and the checks
 * that nothing got out. For unit tests and fuzzing. It all lives in the current directory.
 */
#ifndef ESQ_TESTS_MOUNT_ARENA_H
#define ESQ_TESTS_MOUNT_ARENA_H

#include <assert.h>
#include <fcntl.h>
#include <inttypes.h>

#include "util/files.h"
#include "util/text.h"
#include "vm/mounts/abi.h"
#include "vm/mounts/nodes.h"
#include "vm/mounts/share.h"

#define ARENA_SECRET "the guest must never read this"

static inline void arena_put(const char *path, const char *text)
{
	AUTO(close) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

	assert(fd >= 0 && write_all(fd, text, strlen(text)));
}

static inline struct share *arena_share(struct fs *fs, const char *text, bool read_only)
{
	AUTO(mount_words_release) struct mount_words words = { 0 };
	AUTO(mount_spec_release) struct mount_spec spec = { 0 };
	struct err err;

	assert(mount_words_parse(&words, text, &err) &&
	       mount_spec_resolve(&spec, &words, read_only, false, &err));
	return fs_add_share(fs, &spec, &err);
}

/* Its shares are rw, ro, and rw/dir, through which the guest can pull the ground from under rw. */
static inline struct fs *arena_new(void)
{
	struct fs *fs = fs_new();
	struct err err;

	for (const char *const *dir =
		     STRINGS("outside/dir", "rw/dir/dir", "rw/keep/safe", "ro/dir");
	     *dir; dir++)
		assert(make_dirs(*dir, &err));
	for (const char *const *file = STRINGS("outside/file", "outside/dir/file", "rw/.env",
					       "rw/dir/.env", "rw/keep/safe/file");
	     *file; file++)
		arena_put(*file, ARENA_SECRET);
	for (const char *const *file = STRINGS("rw/file", "rw/dir/file", "ro/file", "ro/dir/file");
	     *file; file++)
		arena_put(*file, "public");
	assert(symlink("../outside", "rw/link") == 0 && symlink("../rw", "ro/link") == 0);
	assert(globs_add(&fs->globs, GLOB_HIDE, ".env", &err) &&
	       globs_add(&fs->globs, GLOB_HIDE, "keep/safe", &err) &&
	       globs_add(&fs->globs, GLOB_GUEST_ONLY, "own", &err));
	assert(arena_share(fs, "rw", false) && arena_share(fs, "ro", true) &&
	       arena_share(fs, "rw/dir", false));
	return fs;
}

/* Fills a new server from a saved state, with the folders of another granted. */
static inline bool arena_load(struct fs *fs, const struct buf *state, const struct fs *granting,
			      struct err *err)
{
	AUTO(mount_grants_release) struct mount_grants granted = { 0 };

	for (size_t i = 0; i < granting->share_count; i++)
		mount_grants_add(&granted, &granting->shares[i]->spec);
	if (!fs_read_state(fs, state->data, state->len, &granted, err))
		return false;
	fs_recheck(fs);
	return true;
}

/* Symlink targets. All stay within the current directory, should the server ever follow one. */
static inline const char *arena_target(size_t number)
{
	static const char *const targets[] = {
		"../outside", "../outside/file", "../outside/dir", "../ro", "../ro/file", ".env",
		"link",
	};

	return targets[number % ARRAY_SIZE(targets)];
}

struct arena_reply {
	int error;
	const char *data; /* valid until the server's output changes */
	size_t len;
};

/* Leaves the reply, and any orders, in the server's output. */
static inline struct arena_reply arena_ask(struct fs *fs, uint32_t opcode, uint64_t node,
					   const struct buf *body)
{
	const struct in_header header = { (uint32_t)(sizeof(header) + body->len), opcode, 7, node };
	AUTO(buf_release) struct buf in = { 0 };
	size_t at = fs->out.len;

	buf_add(&in, &header, sizeof(header));
	buf_add(&in, buf_str(body), body->len);
	assert(fs_receive(fs, &in) && !in.len);
	for (struct out_header out; at < fs->out.len; at += out.len) {
		memcpy(&out, fs->out.data + at, sizeof(out));
		assert(out.len >= sizeof(out) && out.len <= FILES_MESSAGE_MAX);
		if (out.unique)
			return (struct arena_reply){ -out.error, fs->out.data + at + sizeof(out),
						     out.len - sizeof(out) };
	}
	return (struct arena_reply){ .error = -1 };
}

static inline void arena_discard_output(struct fs *fs)
{
	assert(!memmem(buf_str(&fs->out), fs->out.len, ARENA_SECRET, strlen(ARENA_SECRET)));
	buf_truncate(&fs->out, 0);
}

/* Appends what any change to the tree would alter, and checks for devices and set-id files. */
static inline void arena_describe(const char *path, struct buf *out)
{
	AUTO(strlist_release) struct strlist names = { 0 };
	struct host_stat st;

	assert(host_stat(AT_FDCWD, path, &st));
	assert(!S_ISCHR(st.mode) && !S_ISBLK(st.mode) && !(st.mode & (S_ISUID | S_ISGID)));
	buf_printf(out, "%s %o %u %" PRIu64 " %" PRIu64 "\n", path, st.mode, st.nlink, st.size,
		   timespec_ns(st.ctime));
	if (!S_ISDIR(st.mode))
		return;
	if ((st.mode & S_IRWXU) != S_IRWXU)
		chmod(path, S_IRWXU);
	assert(list_dir(path, &names, &(struct err){ 0 }));
	for (size_t i = 0; i < names.count; i++) {
		AUTO(free) char *child = path_join(path, names.items[i]);

		arena_describe(child, out);
	}
}

/* What no guest may change. The caller frees it. */
static inline char *arena_protected(void)
{
	AUTO(buf_release) struct buf writable = { 0 };
	struct buf out = { 0 };

	arena_describe("rw", &writable);
	for (const char *const *path = STRINGS("outside", "ro", "rw/.env", "rw/keep/safe"); *path;
	     path++)
		arena_describe(*path, &out);
	return buf_detach(&out);
}

#endif
