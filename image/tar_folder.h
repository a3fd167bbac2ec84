/* Between a tar stream and a private folder, with modes, times and symlinks but no owners. */
#ifndef ESQ_IMAGE_TAR_FOLDER_H
#define ESQ_IMAGE_TAR_FOLDER_H

#include "util/err.h"

/* Writes nothing outside dir. Special files are left out, and counted in *skipped. */
bool tar_to_folder(int fd, const char *what, const char *dir, int64_t *skipped, struct err *err);

/* Archives what is in dir, and follows no symlink. It may change the modes there, to read. */
bool tar_from_folder(const char *dir, int fd, struct err *err);

#endif
