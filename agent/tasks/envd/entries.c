/* Describing one file, or those below a directory. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "agent/accounts.h"
#include "agent/tasks/envd/call.h"
#include "agent/tasks/files/call.h"

/* A listing has few owners, so the last name is mostly the next. */
struct last_name {
	unsigned id;
	char *name;
};

static const char *name_of(unsigned id, bool is_group)
{
	static struct last_name lasts[2];
	struct last_name *last = &lasts[is_group];

	if (last->name && last->id == id)
		return last->name;
	free(last->name);
	*last = (struct last_name){ id };
	for (const struct passwd *user; !is_group && (user = accounts_next_user());)
		if (user->pw_uid == id && !last->name)
			last->name = xstrndup(user->pw_name, NAME_MAX);
	for (const struct group *group; is_group && (group = accounts_next_group());)
		if (group->gr_gid == id && !last->name)
			last->name = xstrndup(group->gr_name, NAME_MAX);
	if (!last->name)
		last->name = xasprintf("%u", id);
	return last->name;
}

static void add_target(struct buf *out, const char *link)
{
	char target[PATH_MAX];
	struct stat info;

	if (stat(link, &info) == 0 && realpath(link, target)) {
		record_add_string(out, ENVD_TAG_TARGET, target);
		record_add_number(out, ENVD_TAG_TARGET_MODE, info.st_mode);
		return;
	}

	ssize_t len = readlink(link, target, sizeof(target));

	record_add(out, ENVD_TAG_TARGET, target, len < 0 ? 0 : (size_t)len);
}

bool envd_add_entry(struct buf *out, const char *path)
{
	struct stat info;

	if (lstat(path, &info) < 0)
		return false;
	record_add_string(out, ENVD_TAG_PATH, path);
	record_add_number(out, ENVD_TAG_MODE, info.st_mode);
	record_add_number(out, ENVD_TAG_SIZE, (uint64_t)info.st_size);
	record_add_number(out, ENVD_TAG_SECONDS, (uint64_t)info.st_mtim.tv_sec);
	record_add_number(out, ENVD_TAG_NANOSECONDS, (uint64_t)info.st_mtim.tv_nsec);
	record_add_string(out, ENVD_TAG_USER, name_of(info.st_uid, false));
	record_add_string(out, ENVD_TAG_GROUP, name_of(info.st_gid, true));
	if (S_ISLNK(info.st_mode))
		add_target(out, path);
	envd_add_metadata(out, path);
	return true;
}

/* False if there is no such file. */
static bool try_entry(struct envd_call *call, const char *path)
{
	size_t start = record_begin(&call->answers, ENVD_ENTRY);

	if (envd_add_entry(&call->answers, path)) {
		record_end(&call->answers, start);
		return true;
	}
	if (errno != ENOENT && errno != ENOTDIR)
		envd_fail_to("examine", path);
	buf_truncate(&call->answers, start);
	return false;
}

void envd_answer_entry(struct envd_call *call, const char *path)
{
	if (!try_entry(call, path))
		envd_fail(ENVD_MISSING, "path '%.800s' does not exist", path);
}

void envd_stat(struct envd_call *call)
{
	envd_answer_entry(call, call->path);
}

static bool read_names(const char *path, struct strlist *entries)
{
	AUTO(close) int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	return directory >= 0 && read_entries(directory, SIZE_MAX, entries);
}

/* What goes away meanwhile is left out. */
static void list_below(struct envd_call *call, const char *directory, uint64_t depth)
{
	AUTO(strlist_release) struct strlist entries = { 0 };

	if (!read_names(directory, &entries) && errno != ENOENT && errno != ENOTDIR)
		envd_fail_to("list", directory);
	for (size_t i = 0; i < entries.count; i++) {
		AUTO(free) char *path = envd_join(directory, entries.items[i] + 1);

		if (try_entry(call, path) && depth > 1 && *entries.items[i] == FILE_KIND_DIRECTORY)
			list_below(call, path, depth - 1);
		if (call->answers.len >= ENVD_DATA_SIZE)
			envd_send(&call->answers);
	}
}

void envd_list(struct envd_call *call)
{
	envd_require_directory("list", call->path);
	list_below(call, call->path, record_number(&call->request, ENVD_TAG_DEPTH));
}
