/* Runs the host's git for a mounted folder. Any thread may call, and blocks until git has ended. */
#ifndef ESQ_VM_REVIEW_HOST_GIT_H
#define ESQ_VM_REVIEW_HOST_GIT_H

#include "util/err.h"
#include "util/strlist.h"
#include "vm/review/lines.h"

#define GIT_CALL_FILES 3

struct git_call {
	const char *const *args;
	struct bytes input;
	struct bytes files[GIT_CALL_FILES]; /* git finds those with data at /dev/fd/3 and on */
	size_t max_output; /* 0 stands for 1 MiB */
	bool no_drivers; /* for a command that might run a filter or a merge driver */
};

/* Appends its stdout to output, which may be NULL. Any status but 0 is a failure. */
bool host_git(const char *dir, const struct git_call *call, struct buf *output, struct err *err);

/* The first line that it prints, for the caller to free; NULL on failure. */
char *host_git_line(const char *dir, const char *const *args, struct err *err);

/* Adds the fields that it prints with -z. */
bool host_git_fields(const char *dir, const struct git_call *call, struct strlist *fields,
		     struct err *err);

/* The same, and sorts the list. */
bool host_git_names(const char *dir, const struct git_call *call, struct strlist *names,
		    struct err *err);

#endif
