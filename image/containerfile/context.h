/* The files that a Containerfile may COPY: those in its folder that .dockerignore does not name. */
#ifndef ESQ_IMAGE_CONTAINERFILE_CONTEXT_H
#define ESQ_IMAGE_CONTAINERFILE_CONTEXT_H

#include "util/err.h"
#include "util/strlist.h"

/* Zero is an empty one. */
struct build_context {
	char *dir; /* with no symlink in it */
	struct strlist patterns; /* each an absolute path below dir, after a ! or a space */
};

bool build_context_open(struct build_context *context, const char *containerfile, struct err *err);
void build_context_release(struct build_context *context);
#define auto_build_context_release build_context_release

/* Adds what a source of COPY stands for, as absolute paths. None is ERR_NOT_FOUND. */
bool build_context_find(const struct build_context *context, const char *source,
			struct strlist *paths, struct err *err);
/* Whether an absolute path in the folder is left out, with all that is below it. */
bool build_context_ignores(const struct build_context *context, const char *path,
			   bool is_directory);

#endif
