/* One file call, and what its handlers share. */
#ifndef ESQ_AGENT_TASKS_FILES_CALL_H
#define ESQ_AGENT_TASKS_FILES_CALL_H

#include <sys/stat.h>

#include "mux/file_calls.h"
#include "mux/record.h"

struct call {
	const struct record *request;
	const char *path; /* absolute and tidy */
	uint64_t flags;
	struct buf *reply; /* an open record, to add fields to */
	const char *why; /* a better reason for the failure than errno's own */
};

/* False with errno set. */
typedef bool call_fn(struct call *call);

call_fn read_call, write_call; /* content.c */
call_fn list_call, walk_call; /* walk.c */
call_fn make_directory_call, remove_call; /* tree.c */
call_fn copy_call; /* copy.c */

/* Sets errno and the reason, and returns false. */
bool refuse(struct call *call, int error, const char *why);

/* Like open, with close-on-exec and the call's rule on symlinks. */
int open_path(const struct call *call, const char *path, int flags, mode_t mode);

/* The directory that holds path. *name points into path, or is "." for the root. */
int open_parent(const struct call *call, const char *path, const char **name);

enum file_kind kind_of(mode_t mode);
bool is_same_file(const struct stat *a, const struct stat *b);
bool write_fully(int fd, const char *data, size_t len);

/*
 * Reads at most max + 1 entries, sorted, each as a byte of enum file_kind and then its name. Leaves
 * the descriptor open.
 */
bool read_entries(int directory, size_t max, struct strlist *entries);

#endif
