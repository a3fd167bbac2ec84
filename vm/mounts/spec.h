/* Which host directory appears where in the guest. */
#ifndef ESQ_VM_MOUNTS_SPEC_H
#define ESQ_VM_MOUNTS_SPEC_H

#include "util/err.h"
#include "util/strlist.h"
#include "vm/mounts/options.h"

#define MOUNT_NAME_MAX 64
#define MOUNTS_GUEST_DIR "/mnt"

/* Zero is an empty one. */
struct mount_spec {
	char *name;
	char *host_path; /* absolute, with no symlink in it */
	struct strlist targets; /* the guest path, then the preserved paths */
	bool read_only; /* for the host; also true if the guest writes to a copy */
	bool copy_on_write;
	uint32_t cow_owner;
};

/* The parts of [NAME=]PATH[:GUEST][:ro|:rw]. Zero is empty. */
struct mount_words {
	char *name, *guest; /* NULL if not given */
	char *path; /* absolute, with its symlinks still in it */
	const char *resolved; /* borrowed: the directory that it stands for, or NULL to follow it */
	bool says_ro, says_rw;
	bool literal; /* set by the caller: a suffix stays part of the guest path */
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

/* ERR_CONFLICT unless the two can be mounted side by side. */
bool mount_spec_fits(const struct mount_spec *spec, const struct mount_spec *other,
		     struct err *err);

/* Names a copy-on-write mount's changes on the guest's disk. The caller frees it. */
char *mount_spec_cow_key(const struct mount_spec *spec);

struct mount_spec mount_spec_copy(const struct mount_spec *spec);

void mount_spec_release(struct mount_spec *spec);
#define auto_mount_spec_release mount_spec_release

#endif
