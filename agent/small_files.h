/* Files that take one read or one write, as those in /proc and /sys do, and their directories. */
#ifndef ESQ_AGENT_SMALL_FILES_H
#define ESQ_AGENT_SMALL_FILES_H

#include <sys/types.h>

#include "util/buf.h"

/* Reads the start of a file as a string. False, with an empty one, if it cannot. */
bool read_start(const char *path, char *text, unsigned size);

/* Appends a whole file of at most 64 MiB. False with errno set. */
bool read_whole(int folder, const char *name, struct buf *content);

/* A failure is ignored. */
void set_kernel_value(const char *path, const char *value);

/* Makes the directories above the path, which it changes only meanwhile. A failure is ignored. */
void make_parents(char *path);

/* Replaces the file, and makes its directories. False with errno set. */
bool replace_file(const char *path, const struct buf *content, mode_t mode);

#endif
