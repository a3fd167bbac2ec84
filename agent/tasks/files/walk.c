/* Listing one directory, or a tree breadth first. */
#include <fcntl.h>
#include <string.h>

#include "agent/tasks/files/call.h"

struct visit {
	char *path; /* "" for the root directory */
	uint64_t depth;
	dev_t device;
	ino_t inode;
};

struct walk {
	struct call *call;
	uint64_t max_depth, max_directories, entries_left;
	struct visit *visits; /* the queue, and the memory of what was entered */
	size_t visit_count;
	bool truncated, full;
};

static bool list_path(const char *path, size_t max, struct strlist *entries)
{
	AUTO(close) int directory = open(*path ? path : "/", O_PATH | O_DIRECTORY | O_CLOEXEC);

	return directory >= 0 && read_entries(directory, max, entries);
}

bool list_call(struct call *call)
{
	AUTO(strlist_release) struct strlist entries = { 0 };

	if (!list_path(call->path, FILE_MAX_ENTRIES, &entries))
		return false;
	if (entries.count > FILE_MAX_ENTRIES)
		return refuse(call, EFBIG, "it holds more than 10,000 entries");
	record_add_strings(call->reply, FILE_TAG_ENTRY, strlist_vector(&entries));
	return true;
}

static bool has_room(struct walk *walk)
{
	walk->full |= walk->call->reply->len > FILE_MAX_WALK_BYTES;
	return !walk->full;
}

static void add_problem(const struct walk *walk, const char *path)
{
	AUTO(buf_release) struct buf text = { 0 };
	const char *message = strerror(errno);

	buf_add(&text, path, strlen(path) + 1);
	buf_add_str(&text, message);
	record_add(walk->call->reply, FILE_TAG_PROBLEM, text.data, text.len);
}

static void plan_visit(struct walk *walk, const char *path, uint64_t depth, const struct stat *info)
{
	for (size_t i = 0; i < walk->visit_count; i++)
		if (walk->visits[i].inode == info->st_ino && walk->visits[i].device == info->st_dev)
			return;
	if (depth > walk->max_depth || walk->visit_count >= walk->max_directories)
		walk->truncated = true;
	else
		walk->visits[walk->visit_count++] =
			(struct visit){ xstrdup(path), depth, info->st_dev, info->st_ino };
}

static void take_entry(struct walk *walk, const struct visit *parent, enum file_kind kind,
		       const char *name)
{
	AUTO(free) char *entry = xasprintf("%c%s/%s", kind, parent->path, name);
	const char *path = entry + 1;
	uint64_t flags = walk->call->flags;
	struct stat info;

	if (kind == FILE_KIND_REGULAR) {
		record_add_string(walk->call->reply, FILE_TAG_ENTRY, entry);
		return;
	}
	if (kind == FILE_KIND_OTHER ||
	    (kind == FILE_KIND_SYMLINK && !(flags & FILE_ENTER_SYMLINKS)))
		return;
	if (stat(path, &info) < 0) {
		add_problem(walk, path);
		return;
	}
	if (!S_ISDIR(info.st_mode))
		return;
	entry[0] = FILE_KIND_DIRECTORY;
	record_add_string(walk->call->reply, FILE_TAG_ENTRY, entry);
	if (name[0] != '.' || !(flags & FILE_PRUNE_HIDDEN))
		plan_visit(walk, path, parent->depth + 1, &info);
}

static bool enter(struct walk *walk, const struct visit *visit)
{
	AUTO(strlist_release) struct strlist entries = { 0 };

	/* More than is needed, so that a cut falls at the same name every time. */
	if (!list_path(visit->path, FILE_MAX_ENTRIES, &entries))
		return false;
	for (size_t i = 0; i < entries.count; i++) {
		walk->full |= !walk->entries_left;
		if (!has_room(walk))
			break;
		walk->entries_left--;
		take_entry(walk, visit, (enum file_kind)entries.items[i][0], entries.items[i] + 1);
	}
	return true;
}

static uint64_t limit(const struct call *call, enum file_tag tag, uint64_t most)
{
	return MIN(record_number(call->request, tag), most);
}

bool walk_call(struct call *call)
{
	struct walk walk = {
		.call = call,
		.max_depth = limit(call, FILE_TAG_MAX_DEPTH, FILE_MAX_DEPTH),
		.max_directories = limit(call, FILE_TAG_MAX_DIRECTORIES, FILE_MAX_DIRECTORIES),
		.entries_left = limit(call, FILE_TAG_MAX_ENTRIES, FILE_MAX_ENTRIES),
	};
	AUTO(free) struct visit *visits = xcalloc(walk.max_directories + 1, sizeof(*visits));
	struct stat root;

	if (stat(call->path, &root) < 0)
		return false;
	if (!S_ISDIR(root.st_mode))
		return refuse(call, ENOTDIR, NULL);
	walk.visits = visits;
	plan_visit(&walk, call->path[1] ? call->path : "", 0, &root);

	bool readable = !walk.visit_count || enter(&walk, &visits[0]);

	for (size_t i = 1; i < walk.visit_count && has_room(&walk); i++)
		if (!enter(&walk, &visits[i]))
			add_problem(&walk, visits[i].path);
	record_add_number(call->reply, FILE_TAG_TRUNCATED, walk.truncated || walk.full);
	for (size_t i = 0; i < walk.visit_count; i++)
		free(visits[i].path);
	return readable;
}
