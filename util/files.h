/* Paths, files, directories and locks. Every descriptor made here is close-on-exec. */
#ifndef ESQ_UTIL_FILES_H
#define ESQ_UTIL_FILES_H

#include <sys/types.h>

#include "util/buf.h"
#include "util/err.h"
#include "util/strlist.h"

/* Paths that are returned belong to the caller. */
char *path_join(const char *dir, const char *name);
char *path_parent(const char *path);

/* What follows the last slash. It points into path. */
const char *path_name(const char *path);

/* Expands a leading ~, prefixes the current directory, drops . and spare slashes. Reads no link. */
char *path_absolute(const char *path, struct err *err);

/* A copy of an absolute path with ., .. and spare slashes collapsed as text. */
char *path_collapse(const char *path);

bool path_exists(const char *path);
bool path_is_directory(const char *path);
/* Whether path is dir or lies below it. Both are absolute and tidy. */
bool path_is_within(const char *path, const char *dir);

/* The first executable of that name on PATH, or NULL. */
char *path_find_program(const char *name);

/* These retry after EINTR and wait on a non-blocking descriptor. On failure errno is set. */
bool write_all(int fd, const void *data, size_t len);
bool pwrite_all(int fd, const void *data, size_t len, off_t offset);

/* Fewer than len bytes only at the end of the input; -1 on failure. */
ssize_t read_full(int fd, void *data, size_t len);

/* Waits for poll events until a deadline (util/clock.h). False with ETIMEDOUT once it passes. */
bool wait_fd(int fd, short events, int64_t deadline);

void set_nonblocking(int fd);

/* Appends the file to out. A missing file is ERR_NOT_FOUND, a larger one ERR_INVALID. */
bool read_file(const char *path, size_t max_bytes, struct buf *out, struct err *err);

/* The same for text that a person saved: drops a BOM, decodes UTF-16, turns CRLF into LF. */
bool read_text_file(const char *path, size_t max_bytes, struct buf *out, struct err *err);

/* The same from a descriptor, which stays open. -1 stands for an open that has just set errno. */
bool read_text_fd(int fd, const char *path, size_t max_bytes, struct buf *out, struct err *err);

#define TEMPORARY_PREFIX ".tmp-"

/* Removes what a write_file_atomic that was killed has left. Only for the folder's one writer. */
void remove_temporaries(const char *dir);

/* Writes a temporary name, syncs it, renames it and syncs the directory. */
bool write_file_atomic(const char *path, const void *data, size_t len, mode_t mode,
		       struct err *err);

/*
 * Copies the first size bytes to the same offsets of an empty file; zero pages become holes.
 * Moves the file position of from.
 */
bool copy_sparse(int from, int to, uint64_t size, struct err *err);

/* The same for bytes in memory, where the file has zeros so far. Sets errno. */
bool pwrite_sparse(int fd, const char *data, size_t len, off_t offset);

/* len is above 0. */
bool is_all_zero(const char *bytes, size_t len);

/* Finds the next stretch from *data on and before end that may hold data; it stops at *hole. */
bool next_data(int fd, off_t end, off_t *data, off_t *hole);

/* A new, private file, open for reading and writing; -1 on failure. */
int create_file(const char *path, struct err *err);
/* The same with that content, and closed. For a folder that is synced as a whole later. */
bool write_new_file(const char *path, const struct buf *content, struct err *err);

/* Makes the directory and any missing parents, mode 0700. */
bool make_dirs(const char *path, struct err *err);

/* The names in a directory, sorted, without . and .. ; a missing directory has none. */
bool list_dir(const char *path, struct strlist *names, struct err *err);

/* The same, unsorted, of a directory that is open and stays so. On failure errno is set. */
bool read_dir_names(int fd, struct strlist *names);
/* Adds the path of each of those names that starts with prefix. */
bool list_dir_paths(const char *dir, const char *prefix, struct strlist *paths, struct err *err);

/* Follows no symlink. A missing path is success. */
bool remove_tree(const char *path, struct err *err);

/* The disk space that a file or a tree takes. */
uint64_t tree_size(const char *path);

/* Syncs a file or one directory; sync_tree also syncs all that is below. */
bool sync_path(const char *path, struct err *err);
bool sync_tree(const char *path, struct err *err);

/*
 * Takes flock(operation) on path, creating it if missing, and returns the descriptor that holds
 * the lock. A holder may unlink the file. With LOCK_NB a held lock is ERR_CONFLICT.
 */
int lock_file(const char *path, int operation, struct err *err);

#endif
