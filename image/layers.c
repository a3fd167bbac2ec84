#include "image/layers.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "image/qcow2.h"
#include "image/store.h"
#include "util/files.h"
#include "util/os.h"
#include "util/text.h"

#define UNFINISHED ".layer"

bool layers_list(const char *dir, struct strlist *paths, struct err *err)
{
	return list_dir_paths(dir, LAYERS_PREFIX, paths, err);
}

static char *next_path(const char *dir, struct err *err)
{
	AUTO(strlist_release) struct strlist paths = { 0 };
	uint64_t last = 0;

	if (!layers_list(dir, &paths, err))
		return NULL;
	if (paths.count)
		last = strtoull(skip_prefix(path_name(paths.items[paths.count - 1]), LAYERS_PREFIX),
				NULL, 10);
	return xasprintf("%s/" LAYERS_PREFIX "%010" PRIu64 ".qcow2", dir, last + 1);
}

bool layers_add_frozen(const char *dir, const char *file, struct err *err)
{
	AUTO(free) char *path = next_path(dir, err);

	return path && store_share_file(file, path, err);
}

bool layers_stage_empty(const char *dir, uint64_t virtual_bytes, struct err *err)
{
	AUTO(free) char *path = next_path(dir, err);
	AUTO(close) int fd = path ? create_file(path, err) : -1;

	return fd >= 0 && qcow2_create(fd, virtual_bytes, err);
}

static bool write_empty(int fd, const char *unfinished, const char *path, uint64_t virtual_bytes,
			struct err *err)
{
	if (fd >= 0 && !qcow2_create(fd, virtual_bytes, err))
		return false;
	if (fd < 0 || !os_sync(fd) || rename(unfinished, path) < 0)
		return err_sys(err, errno, "cannot create %s", path);
	return true;
}

char *layers_add_empty(const char *dir, uint64_t virtual_bytes, struct err *err)
{
	AUTO(free) char *path = next_path(dir, err);
	AUTO(free) char *unfinished = path_join(dir, UNFINISHED);

	if (!path)
		return NULL;

	AUTO(close) int fd = open(unfinished, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	if (write_empty(fd, unfinished, path, virtual_bytes, err) && sync_path(dir, err))
		return take_ptr(&path);
	unlink(unfinished);
	unlink(path);
	return NULL;
}

size_t layers_to_keep(const uint64_t *sizes, size_t count, size_t limit)
{
	size_t kept = count;
	uint64_t merged = 0;

	if (count < limit)
		return count;
	while (kept && (kept > limit / 2 || sizes[kept - 1] <= merged))
		merged += sizes[--kept];
	return kept;
}
