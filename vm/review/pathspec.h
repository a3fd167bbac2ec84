/* The paths that a diff, an apply or a discard is to cover, written as git takes them. */
#ifndef ESQ_VM_REVIEW_PATHSPEC_H
#define ESQ_VM_REVIEW_PATHSPEC_H

#include "vm/review/folder.h"
#include "vm/review/inventory.h"

struct pathspec_item {
	char *given;
	char *path; /* from the top, taken literally */
	char *pattern; /* the same for fnmatch; NULL if there is no wildcard */
	char *base; /* the directories before the first wildcard, or else the path */
	bool excludes;
};

/* Zero covers everything. */
struct pathspec {
	struct pathspec_item *items;
	size_t count, includes;
};

/* The text starts at cwd, which may be NULL, if that is in the folder `top`, and else at top. */
bool pathspec_add(struct pathspec *spec, const char *top, const char *cwd, const char *text,
		  struct err *err);

/*
 * Fails for an item that names nothing on either side. One that is a file's very name loses its
 * wildcards, unless it excludes: the guest can make such a file.
 */
bool pathspec_resolve(struct pathspec *spec, struct folder *folder,
		      const struct inventory *inventory, struct err *err);

/* Whether it only lists paths, with no wildcard or exclusion. */
bool pathspec_is_plain(const struct pathspec *spec);

/* NULL unless the path is covered; then the longest base among the items that cover it. */
const char *pathspec_covers(const struct pathspec *spec, const char *path);

/* Whether the path, or anything below it, may be covered. */
bool pathspec_reaches(const struct pathspec *spec, const char *path);

void pathspec_release(struct pathspec *spec);
#define auto_pathspec_release pathspec_release

#endif
