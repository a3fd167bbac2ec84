/*
 * A git worktree or submodule keeps its repository outside its folder. That directory becomes a
 * further mount, which no spec stores: it is found anew whenever its work tree is mounted.
 */
#ifndef ESQ_VM_MOUNTS_GIT_DIR_H
#define ESQ_VM_MOUNTS_GIT_DIR_H

#include "vm/mounts/globs.h"
#include "vm/mounts/spec.h"

#define GIT_DIRS_IN_GUEST "/run/esq/git"

/* Fills an empty spec, in the mode of the work tree. False if there is nothing to share. */
bool git_dir_find(struct mount_spec *git, const struct mount_spec *work_tree);

/* Of a mount's top. Patterns take a git directory for the .git of its work tree. */
struct glob_state mount_top_state(const struct mount_spec *spec, const struct globs *globs);

/* For a name at its top. A bare repository may have whole work trees beside git's own files. */
bool git_dir_shows(const struct mount_spec *git, const struct globs *globs, const char *name);

/* Whether the guest may change the path, and so all that is below it. */
bool git_dir_may_change(const struct mount_spec *git, const char *path);

#endif
