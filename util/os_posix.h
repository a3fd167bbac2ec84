/* Between the code that the systems share and each system's own file. */
#ifndef ESQ_UTIL_OS_POSIX_H
#define ESQ_UTIL_OS_POSIX_H

#include "util/os.h"

/* What to do to a socket with a path that fits in its address. Failures set errno. */
typedef bool socket_step(int sock, const char *short_path);

/* Each system's way to reach a name in a directory by a short path, unseen by other threads. */
bool os_step_in_directory(const char *dir, const char *name, socket_step *step, int sock);

int posix_unnamed_file(const char *dir);

#endif
