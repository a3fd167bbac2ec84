/* Which host directory appears where in the guest. */
#ifndef ESQ_VM_MOUNTS_SPEC_H
#define ESQ_VM_MOUNTS_SPEC_H

#include "util/err.h"
#include "util/strlist.h"

#define MOUNTS_MAX 64
#define MOUNT_PATTERNS_MAX 128
#define MOUNT_NAME_MAX 64
#define MOUNT_GIT_SUFFIX ":git" /* no name that a user gives has it */
#define MOUNTS_GUEST_DIR "/mnt"

/* Zero is an empty one. */
struct mount_spec {
	char *name;
	char *host_path; /* absolute, with no symlink in it */
	struct strlist targets; /* the guest path, then the preserved paths */
	bool read_only; /* for the host; also true if the guest writes to a copy */
	bool copy_on_write;
	bool optional; /* a start goes on without it if it is gone */
	bool of_project; /* the next choice of a project's folders takes its place */
	uint32_t cow_owner;

	/* Only a git directory has these (git_dir.h). */
	struct mount_spec *work_tree;
	char *own_git_dir; /* the work tree's part of it: "/worktrees/NAME", or "" for all */
};

/* The parts of [NAME=]PATH[:GUEST][:ro|:rw]. Zero is empty. */
struct mount_words {
	char *name, *guest; /* NULL if not given */
	char *path; /* absolute, with its symlinks still in it */
	bool says_ro, says_rw;
};

/* Relative paths start from the current directory. */
bool mount_words_parse(struct mount_words *words, const char *text, struct err *err);
void mount_words_release(struct mount_words *words);
#define auto_mount_words_release mount_words_release

/* Cuts :ro or :rw off the text, and notes it in the words. */
void mount_words_take_suffix(struct mount_words *words, char *text);

/*
 * Checks the words and finds the host directory. With read_only, :rw is refused. Release the spec
 * after a failure too.
 */
bool mount_spec_resolve(struct mount_spec *spec, const struct mount_words *words, bool read_only,
			bool preserve_paths, struct err *err);

/* An absolute path's last name, with a dash for each run of characters that a name cannot have. */
char *mount_default_name(const char *path);

/* Checks and adds the name and the targets. NULL and an empty list stand for the defaults. */
bool mount_spec_place(struct mount_spec *spec, const char *name, const char *const *guest_paths,
		      struct err *err);
bool mount_spec_add_target(struct mount_spec *spec, const char *path, struct err *err);

/* Makes the host path the real path of a directory. */
bool mount_spec_follow(struct mount_spec *spec, struct err *err);

/* Fails if the host path is gone, or now has a link in it, which a guest may have put there. */
bool mount_spec_check_place(const struct mount_spec *spec, struct err *err);

/* Whether the guest gets the same from both. */
bool mount_spec_equal(const struct mount_spec *spec, const struct mount_spec *other);

/* ERR_CONFLICT unless the two can be mounted side by side. */
bool mount_spec_fits(const struct mount_spec *spec, const struct mount_spec *other,
		     struct err *err);

/* Whether patterns with a slash would have two tops for the same files. */
bool mount_spec_holds(const struct mount_spec *outer, const struct mount_spec *inner);

/* Makes it the git directory of that work tree. */
void mount_spec_tie(struct mount_spec *git, const struct mount_spec *work_tree,
		    const char *own_git_dir);

/* Names a copy-on-write mount's changes on the guest's disk. The caller frees it. */
char *mount_spec_cow_key(const struct mount_spec *spec);

struct mount_spec mount_spec_copy(const struct mount_spec *spec);

void mount_spec_release(struct mount_spec *spec);
#define auto_mount_spec_release mount_spec_release

#endif
