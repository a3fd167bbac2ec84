/* The text of the files by which git links a work tree and its git directory. None is trusted. */
#ifndef ESQ_VM_MOUNTS_GIT_TEXT_H
#define ESQ_VM_MOUNTS_GIT_TEXT_H

#include "util/buf.h"

#define GIT_TEXT_MAX MIB
#define GIT_POINTER_PREFIX "gitdir: "

/* Appends a regular file of up to GIT_TEXT_MAX bytes. Its last name may not be a symlink. */
bool git_read_text(int dir, const char *name, struct buf *text);

/* The path that follows the prefix, or NULL. The caller frees it. */
char *git_pointer_path(const char *text, const char *prefix);

/* Turns each core.worktree of a config into a comment, and returns the last one's value or NULL. */
char *git_config_take_work_tree(char *text);

/*
 * Where a path that starts from dir leads, by its text alone: a guest may have planted a link on
 * the way, or be probing the host's folders. It frees the path, and gives NULL for NULL.
 */
char *git_resolve(const char *dir, char *path);

#endif
