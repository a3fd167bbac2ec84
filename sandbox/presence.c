#include "sandbox/presence.h"

#include <fcntl.h>
#include <sys/file.h>

#include "util/files.h"

/* Each user holds a shared lock on it, so one that was killed counts no longer. */
#define PRESENCE_FILE "attachments"

int presence_take(const char *dir, struct err *err)
{
	AUTO(free) char *path = path_join(dir, PRESENCE_FILE);

	return lock_file(path, LOCK_SH, err);
}

bool presence_is_last(int presence)
{
	flock(presence, LOCK_UN);
	return flock(presence, LOCK_EX | LOCK_NB) == 0;
}

bool presence_is_vacant(const char *dir, int *presence)
{
	AUTO(free) char *path = path_join(dir, PRESENCE_FILE);
	struct err failure = { 0 };

	*presence = lock_file(path, LOCK_EX | LOCK_NB, &failure);
	return failure.kind != ERR_CONFLICT;
}

static char *mark_path(const char *dir, enum presence_mark mark)
{
	return path_join(dir, mark == MARK_KEPT ? "kept-running" : "detached");
}

void presence_mark(const char *dir, enum presence_mark mark)
{
	AUTO(free) char *path = mark_path(dir, mark);
	int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	close_fd(&fd);
}

bool presence_has_mark(const char *dir, enum presence_mark mark)
{
	AUTO(free) char *path = mark_path(dir, mark);

	return path_exists(path);
}

void presence_clear_marks(const char *dir)
{
	for (enum presence_mark mark = 0; mark < MARK_COUNT; mark++) {
		AUTO(free) char *path = mark_path(dir, mark);

		unlink(path);
	}
}
