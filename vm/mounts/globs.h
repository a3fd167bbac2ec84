/*
 * The patterns of --hide and --guest-only, matched one path component at a time. A pattern with no
 * slash matches a name at any depth; one with a slash matches from the top of a mount, and a
 * component ** in it stands for any number of directories. Zero is an empty set.
 */
#ifndef ESQ_VM_MOUNTS_GLOBS_H
#define ESQ_VM_MOUNTS_GLOBS_H

#include "util/err.h"
#include "util/spelling.h"
#include "util/strlist.h"

#define GLOB_STEPS_MAX 1024

/*
 * pnpm cannot link from the home directory into a mount, so it makes this at the mount's top. It is
 * guest-only with no pattern, unless the host has one.
 */
#define PNPM_STORE ".pnpm-store"

/* Where patterns of both kinds match, the later one here wins. */
enum glob_kind {
	GLOB_NONE,
	GLOB_GUEST_ONLY,
	GLOB_HIDE,
	GLOB_KINDS,
};

/* How far each pattern has matched. Two directories with equal states treat all below them alike.
 */
struct glob_state {
	uint64_t reached[GLOB_STEPS_MAX / 64];
};

struct glob_step {
	char *text; /* NULL ends a pattern */
	enum glob_kind kind;
	struct spelling spelling; /* of the text, for GLOB_HIDE */
};

struct globs {
	struct strlist patterns[GLOB_KINDS]; /* as they were given */
	struct glob_step *steps;
	size_t count;
	struct glob_state top; /* of a mount's own directory */
	bool depend_on_place[GLOB_KINDS]; /* some pattern of the kind has a slash */
};

/* A pattern that is already there is left out. */
bool globs_add(struct globs *globs, enum glob_kind kind, const char *pattern, struct err *err);
bool globs_add_all(struct globs *globs, const struct globs *more, struct err *err);

/* Judges a name in the directory that has the state `dir`. `next` may be `dir` or NULL. */
enum glob_kind globs_step(const struct globs *globs, const struct glob_state *dir, const char *name,
			  struct glob_state *next);

/* Whether patterns of this kind could match otherwise below one directory than below the other. */
bool globs_differ(const struct globs *globs, enum glob_kind kind, const struct glob_state *a,
		  const struct glob_state *b);

/* Adds the last component of each pattern of that kind. */
void globs_list_last_names(const struct globs *globs, enum glob_kind kind, struct strlist *names);

void globs_release(struct globs *globs);
#define auto_globs_release globs_release

#endif
