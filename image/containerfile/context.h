/* The files that a build may take from the host: those of a folder that are not ignored. */
#ifndef ESQ_IMAGE_CONTAINERFILE_CONTEXT_H
#define ESQ_IMAGE_CONTAINERFILE_CONTEXT_H

#include "mux/pack/source.h"
#include "util/err.h"

/* The folder's Containerfile or Dockerfile, for the caller to free. */
char *build_context_file(const char *dir, struct err *err);

/* With a NULL dir it is the file's own folder. Release the root after a failure too. */
bool build_context_open(struct source_root *root, const char *dir, const char *containerfile,
			struct err *err);

/* Adds the pattern that a line of an ignore file stands for, if any. */
void ignore_line_add(struct strlist *patterns, const char *line);

#endif
