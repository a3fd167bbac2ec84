#include "agent/cow/mirror.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>

#include "agent/cow/layers.h"
#include "agent/small_files.h"

/* The other names at the top are numbers. */
#define ELSEWHERE "elsewhere"

static int top = -1;

void mirror_ask_for_renewal(void)
{
	chmod(MIRROR_DIR, 0700);
}

bool mirror_open(dev_t *device)
{
	struct stat st;

	mkdir(MIRROR_DIR, 0700);
	if (mount("esq", MIRROR_DIR, "tmpfs", 0, "mode=700") < 0 || stat(MIRROR_DIR, &st) < 0)
		return false;
	*device = st.st_dev;
	top = open_dir_in(AT_FDCWD, MIRROR_DIR);
	return top >= 0;
}

char *mirror_path(const char *path)
{
	return xasprintf(MIRROR_DIR "/%s", path);
}

void mirror_create(const char *path, bool is_dir)
{
	if (is_dir)
		mkdirat(top, path, 0700);
	else
		mknodat(top, path, S_IFREG | 0600, 0);
}

void mirror_provide(const char *path, bool is_dir)
{
	AUTO(free) char *full = mirror_path(path);
	struct stat st;

	if (!stat_in(top, path, &st))
		make_parents(full);
	else if (S_ISDIR(st.st_mode) != is_dir)
		mirror_remove(path);
	mirror_create(path, is_dir);
}

void mirror_remove(const char *path)
{
	AUTO(strlist_release) struct strlist paths = { 0 };

	if (unlinkat(top, path, 0) == 0 || errno != EISDIR)
		return;
	list_in(top, path, &paths);
	for (size_t i = 0; i < paths.count; i++)
		mirror_remove(paths.items[i]);
	unlinkat(top, path, AT_REMOVEDIR);
}

void mirror_modify(const char *path)
{
	utimensat(top, path, (struct timespec[]){ { 0, UTIME_OMIT }, { 0, UTIME_NOW } }, 0);
}

void mirror_set_attributes(const char *path)
{
	utimensat(top, path, NULL, 0);
}

void mirror_close_writer(const char *path)
{
	AUTO(close) int fd = openat(top, path, O_WRONLY | O_CLOEXEC);
}

void mirror_move(const char *from, const char *to, bool is_dir)
{
	if (!from)
		mirror_create(ELSEWHERE, is_dir);
	if (renameat(top, from ? from : ELSEWHERE, top, to ? to : ELSEWHERE) < 0 && to)
		mirror_create(to, is_dir);
	if (!from || !to)
		mirror_remove(ELSEWHERE);
}
