/* What esq cp writes, in the directories of arena_new. For unit tests and fuzzing. */
#ifndef ESQ_TESTS_COPY_ARENA_H
#define ESQ_TESTS_COPY_ARENA_H

#include <sys/stat.h>

#include "image/tar_folder.h"
#include "image/unpack.h"
#include "mux/tree.h"
#include "tests/unit/mount_arena.h"
#include "util/lazy.h"

/* The open directory rw, or a place in it that was missing, where a guest may have put a link. */
static inline struct tree_top arena_tree_top(int rw, size_t number)
{
	static const char *const paths[] = { "rw/new/a", "rw/new/b/.", "rw/link/a", "rw/a/b/c" };
	const char *path = paths[number / 2 % ARRAY_SIZE(paths)];

	return number % 2 ? (struct tree_top){ path, rw, ".", path + strlen("rw/") }
			  : (struct tree_top){ "rw" };
}

static inline void arena_add_member(struct archive *writer, const uint8_t choices[3])
{
	static const char *const names[] = { "a", "b", "a/file", ".", "../outside/file" };
	static const mode_t types[] = { AE_IFREG, AE_IFDIR, AE_IFLNK, AE_IFREG };
	AUTO(archive_entry_free) struct archive_entry *entry = archive_entry_new();
	size_t kind = choices[0] % ARRAY_SIZE(types);

	archive_entry_copy_pathname(entry, names[choices[1] % ARRAY_SIZE(names)]);
	archive_entry_set_mode(entry, types[kind] | S_IRWXU | (mode_t)choices[0] << 4);
	archive_entry_set_size(entry, choices[0] / 4 % 2);
	archive_entry_set_mtime(entry, 1, 1); /* which takes a pax header */
	if (types[kind] == AE_IFLNK)
		archive_entry_copy_symlink(entry, arena_target(choices[2]));
	if (kind == 3)
		archive_entry_copy_hardlink(entry, names[choices[2] % ARRAY_SIZE(names)]);
	archive_write_header(writer, entry);
}

/* Unpacks a member for each three bytes: its type and mode, its name, and its link's target. */
static inline bool arena_unpack(const uint8_t *data, size_t size)
{
	struct err err;

	assert(lazy_load(LAZY_ARCHIVE, &err) && make_dirs("unpacked", &err));

	AUTO(free) char *before = arena_protected();
	AUTO(close) int fd = open("tar", O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	AUTO(archive_write_free) struct archive *writer = archive_write_new();

	archive_write_set_format_pax(writer);
	assert(archive_write_open_fd(writer, fd) == ARCHIVE_OK);
	for (size_t at = 0; at + 3 <= size; at += 3)
		arena_add_member(writer, data + at);
	assert(archive_write_close(writer) == ARCHIVE_OK && lseek(fd, 0, SEEK_SET) == 0);

	bool unpacked = tar_to_folder(fd, "it", "unpacked", &(int64_t){ 0 }, &err);
	AUTO(free) char *after = arena_protected();
	struct stat st;

	assert(streq(before, after));
	assert(!unpacked || (lstat("unpacked", &st) == 0 && S_ISDIR(st.st_mode)));
	assert(remove_tree("unpacked", &err));
	return unpacked;
}

#endif
