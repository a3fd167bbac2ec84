/* Making and removing directories. */
#include <fcntl.h>
#include <string.h>

#include "agent/tasks/files/call.h"

static bool make_one(const struct call *call, const char *path)
{
	const char *name;
	AUTO(close) int parent = open_parent(call, path, &name);

	return parent >= 0 && mkdirat(parent, name, 0755) == 0;
}

static bool is_directory(const struct call *call)
{
	AUTO(close) int existing = open_path(call, call->path, O_PATH | O_DIRECTORY, 0);

	if (existing < 0 && errno != ELOOP)
		errno = EEXIST;
	return existing >= 0;
}

bool make_directory_call(struct call *call)
{
	if (make_one(call, call->path))
		return true;
	if (!(call->flags & FILE_RECURSIVE))
		return false;
	if (errno != ENOENT)
		return errno == EEXIST && is_directory(call);
	for (const char *end = call->path; *end;) {
		end += 1 + strcspn(end + 1, "/");

		AUTO(free) char *ancestor = xstrndup(call->path, (size_t)(end - call->path));

		if (!make_one(call, ancestor) && errno != EEXIST)
			return false;
	}
	return true;
}

static bool remove_name(struct call *call, int parent, const char *name, unsigned depth);

static bool remove_content(struct call *call, int parent, const char *name, unsigned depth)
{
	AUTO(close) int directory =
		openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (depth > FILE_MAX_DEPTH)
		return refuse(call, ELOOP, "it is more than 64 directories deep");
	for (bool more = true; more;) {
		AUTO(strlist_release) struct strlist entries = { 0 };

		if (directory < 0 || !read_entries(directory, FILE_MAX_ENTRIES, &entries))
			return false;
		for (size_t i = 0; i < entries.count; i++)
			if (!remove_name(call, directory, entries.items[i] + 1, depth + 1))
				return false;
		more = entries.count > FILE_MAX_ENTRIES;
	}
	return true;
}

static bool remove_name(struct call *call, int parent, const char *name, unsigned depth)
{
	struct stat info;

	if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
		return depth > 0 && errno == ENOENT;
	if (!S_ISDIR(info.st_mode))
		return unlinkat(parent, name, 0) == 0;
	if ((call->flags & FILE_RECURSIVE) && !remove_content(call, parent, name, depth))
		return false;
	return unlinkat(parent, name, AT_REMOVEDIR) == 0;
}

bool remove_call(struct call *call)
{
	const char *name;

	if (!call->path[1])
		return refuse(call, EPERM, "it is the root directory");

	AUTO(close) int parent = open_parent(call, call->path, &name);

	return (parent >= 0 && remove_name(call, parent, name, 0)) ||
	       (errno == ENOENT && (call->flags & FILE_FORCE));
}
