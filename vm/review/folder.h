/*
 * The host's side of a copy-on-write mount. No way into it follows a symlink, or takes a name for
 * another spelling of it, as the file system might.
 */
#ifndef ESQ_VM_REVIEW_FOLDER_H
#define ESQ_VM_REVIEW_FOLDER_H

#include "util/buf.h"
#include "vm/mounts/globs.h"
#include "vm/mounts/host.h"

#define FOLDER_LISTINGS 16

/* A directory's names, sorted. */
struct spellings {
	uint64_t device, ino;
	struct strlist names;
};

struct folder {
	char *name, *host_path;
	char *key; /* of its changes in the guest */
	int root;
	struct globs globs;
	char *last_dir; /* the one that last_fd is open on, or NULL */
	int last_fd;
	uint64_t last_moved; /* folder_moved_at, for the names in last_dir */
	struct spellings listings[FOLDER_LISTINGS]; /* by depth */
};

#define FOLDER_INIT ((struct folder){ .root = -1, .last_fd = -1 })

void folder_release(struct folder *folder);
#define auto_folder_release folder_release

/* The directory that holds the path, until the next call. -1 and errno if there is none. */
int folder_parent(struct folder *folder, const char *path);

/* When a directory above the path was last seen to be moved, in ns; or 0. */
uint64_t folder_moved_at(struct folder *folder, const char *path);

/* Call after removing anything. */
void folder_forget(struct folder *folder);

/* The mode is 0 if nothing is there, or a guest-only directory. */
bool folder_stat(struct folder *folder, const char *path, struct host_stat *st, struct err *err);

/* Whether the file system has something that folder_stat does not find, at or above the path. */
bool folder_name_is_taken(struct folder *folder, const char *path);

/* Adds the path of each name in the directory, which may be "", in tree order. */
bool folder_list(struct folder *folder, const char *path, struct strlist *paths, struct err *err);

/* Appends a file's content or a symlink's target. */
bool folder_read(struct folder *folder, const char *path, uint32_t mode, struct buf *out,
		 struct err *err);

/* The strongest pattern that covers the path or a directory above it. */
enum glob_kind folder_judge(const struct folder *folder, const char *path, bool is_dir);

/* Removes what an apply that was cut short has left in a directory. */
void clear_drafts(int dir);

/* Fails with "cannot ACTION PATH" and errno. The guest chose the path, so it is made harmless. */
bool folder_fail(const struct folder *folder, const char *action, const char *path,
		 struct err *err);

#endif
