/* What a Containerfile asks of a VM, worked out before one starts. It reads no file. */
#ifndef ESQ_IMAGE_CONTAINERFILE_PLAN_H
#define ESQ_IMAGE_CONTAINERFILE_PLAN_H

#include "image/containerfile/containerfile.h"

/* A RUN, a COPY or a WORKDIR, with its variables filled in. */
struct build_step {
	const struct instruction *instruction;
	char *user; /* who runs it; for COPY the files' USER[:GROUP], or "" */
	char *path; /* absolute: the current directory, or where COPY writes */
	struct strlist words; /* RUN's argv, or COPY's sources */
	struct strlist env; /* RUN's */
	char *mode; /* COPY's, or "" */
	bool into_directory; /* COPY's path ended with a slash */
};

/* Zero is an empty one. It borrows from the Containerfile. */
struct build_plan {
	struct build_step *steps;
	size_t count;
	struct strlist env; /* the finished image's */
	struct strlist declared; /* the names of the ARGs */
};

/* The image that the first FROM names, which the caller frees. given has ARGs' NAME=VALUE. */
char *build_plan_base(const struct containerfile *file, const struct strlist *given,
		      struct err *err);
/* base_env holds that image's variables. Release the plan after a failure too. */
bool build_plan_make(struct build_plan *plan, const struct containerfile *file,
		     const struct strlist *given, const struct strlist *base_env, struct err *err);
void build_plan_release(struct build_plan *plan);
#define auto_build_plan_release build_plan_release

#endif
