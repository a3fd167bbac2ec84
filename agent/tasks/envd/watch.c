#include "agent/tasks/envd/watch.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/vfs.h>

#include "agent/tasks/files/call.h"

#define FUSE_MAGIC 0x65735546
#define CIFS_MAGIC 0xff534d42
#define SMB2_MAGIC 0xfe534d42

#define CHANGES (IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE)

struct watched {
	int id;
	char *name; /* below the root, which is "."; NULL once it has been moved away */
};

static int compare_ids(const void *id, const void *directory)
{
	return *(const int *)id - ((const struct watched *)directory)->id;
}

static struct watched *find(const struct watch *watch, int id)
{
	return bsearch(&id, watch->directories, watch->count, sizeof(struct watched), compare_ids);
}

static void remember(struct watch *watch, int id, const char *name)
{
	struct watched *directory = find(watch, id);

	if (!directory) {
		watch->directories =
			xreallocarray(watch->directories, watch->count + 1, sizeof(*directory));
		directory = &watch->directories[watch->count++];
		*directory = (struct watched){ id };
	}
	free(directory->name);
	directory->name = xstrdup(name);
}

static void forget(struct watch *watch, struct watched *directory)
{
	const struct watched *end = watch->directories + watch->count--;

	inotify_rm_watch(watch->fd, directory->id);
	free(directory->name);
	memmove(directory, directory + 1, (size_t)(end - directory - 1) * sizeof(*directory));
}

static char *name_in(const char *directory, const char *name)
{
	return strcmp(directory, ".") == 0 ? xstrdup(name) : envd_join(directory, name);
}

static char *path_of(const struct watch *watch, const char *name)
{
	return strcmp(name, ".") == 0 ? xstrdup(watch->root) : envd_join(watch->root, name);
}

static void add_event(const struct watch *watch, const char *name, enum envd_change change,
		      struct buf *out)
{
	AUTO(free) char *path = path_of(watch, name);
	size_t start = record_begin(out, ENVD_EVENT);

	record_add_string(out, ENVD_TAG_NAME, name);
	record_add_number(out, ENVD_TAG_CHANGE, change);
	if ((watch->flags & ENVD_WITH_ENTRIES) && change != ENVD_REMOVED && change != ENVD_RENAMED)
		envd_add_entry(out, path);
	record_end(out, start);
}

/* What a new directory got before it was watched has no events, so they are added to found. */
static void enter(struct watch *watch, const char *name, struct buf *found)
{
	AUTO(free) char *path = path_of(watch, name);
	AUTO(strlist_release) struct strlist entries = { 0 };
	uint32_t own = watch->count ? IN_DONT_FOLLOW : IN_DELETE_SELF | IN_MOVE_SELF;
	int id = inotify_add_watch(watch->fd, path, CHANGES | IN_ONLYDIR | IN_MASK_ADD | own);

	if (id < 0 && errno != ENOENT && errno != ENOTDIR)
		watch->loss = errno == ENAMETOOLONG
				      ? "a directory lies too deep to be watched"
				      : "there are more directories than the sandbox can watch; "
					"raise its fs.inotify.max_user_watches";
	if (id < 0)
		return;
	remember(watch, id, name);
	if (!(watch->flags & ENVD_RECURSIVE))
		return;

	int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	read_entries(directory, SIZE_MAX, &entries);
	close_fd(&directory);
	for (size_t i = 0; i < entries.count; i++) {
		AUTO(free) char *below = name_in(name, entries.items[i] + 1);

		if (found)
			add_event(watch, below, ENVD_CREATED, found);
		if (*entries.items[i] == FILE_KIND_DIRECTORY)
			enter(watch, below, found);
	}
}

/* Their watches stay, so that one which has only been renamed loses no event. */
static void leave(struct watch *watch, const char *name)
{
	size_t len = strlen(name);

	for (size_t i = 0; i < watch->count; i++) {
		char **each = &watch->directories[i].name;

		if (*each && strncmp(*each, name, len) == 0 &&
		    (!(*each)[len] || (*each)[len] == '/'))
			free(take_ptr(each));
	}
}

static bool is_on_network(const char *path)
{
	struct statfs system;
	uint32_t type = statfs(path, &system) == 0 ? (uint32_t)system.f_type : 0;

	return type == NFS_SUPER_MAGIC || type == SMB_SUPER_MAGIC || type == CIFS_MAGIC ||
	       type == SMB2_MAGIC || type == FUSE_MAGIC;
}

void watch_open(struct watch *watch, const struct envd_call *call)
{
	*watch = (struct watch){
		.fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
		.root = call->path,
		.flags = record_number(&call->request, ENVD_TAG_FLAGS),
	};
	envd_require_directory("watch", call->path);
	if (!(watch->flags & ENVD_ON_NETWORK_MOUNTS) && is_on_network(call->path))
		envd_fail(ENVD_INVALID,
			  "cannot watch '%.800s': it is on a network file system, whose changes "
			  "may go unseen; allow network mounts to watch it anyway",
			  call->path);
	if (watch->fd < 0)
		envd_fail(ENVD_TOO_MANY, "the sandbox has no room for another watch; stop one, or "
					 "raise its fs.inotify.max_user_instances");
	enter(watch, ".", NULL);
	if (watch->loss)
		envd_fail(ENVD_TOO_MANY, "cannot watch '%.800s': %s", call->path, watch->loss);
	if (!watch->count)
		envd_fail_to("watch", call->path);
}

static enum envd_change change_of(uint32_t mask)
{
	if (mask & (IN_CREATE | IN_MOVED_TO))
		return ENVD_CREATED;
	if (mask & (IN_DELETE | IN_DELETE_SELF))
		return ENVD_REMOVED;
	if (mask & (IN_MOVED_FROM | IN_MOVE_SELF))
		return ENVD_RENAMED;
	return mask & IN_MODIFY ? ENVD_CHANGED : ENVD_ATTRIBUTES_CHANGED;
}

static void take_event(struct watch *watch, const struct inotify_event *event, struct buf *out)
{
	struct watched *directory = find(watch, event->wd);

	if (event->mask & IN_Q_OVERFLOW)
		watch->loss = "events came faster than they were read, and some were lost";
	if (!directory)
		return;
	if (!directory->name || (event->mask & (IN_IGNORED | IN_UNMOUNT))) {
		forget(watch, directory);
		return;
	}

	/* What happens to any other directory itself is told by its parent. */
	if (!event->len) {
		if (strcmp(directory->name, ".") == 0)
			add_event(watch, ".", change_of(event->mask), out);
		return;
	}

	AUTO(free) char *name = name_in(directory->name, event->name);

	add_event(watch, name, change_of(event->mask), out);
	if (!(event->mask & IN_ISDIR) || !(watch->flags & ENVD_RECURSIVE))
		return;
	if (event->mask & IN_MOVED_FROM)
		leave(watch, name);
	if (event->mask & (IN_CREATE | IN_MOVED_TO))
		enter(watch, name, event->mask & IN_CREATE ? out : NULL);
}

bool watch_read(struct watch *watch, struct buf *out)
{
	_Alignas(struct inotify_event) char events[4 * KIB];
	ssize_t len = read(watch->fd, events, sizeof(events));

	for (ssize_t at = 0; at < len;) {
		const struct inotify_event *event = (const struct inotify_event *)(events + at);

		take_event(watch, event, out);
		at += (ssize_t)(sizeof(*event) + event->len);
	}
	return len > 0;
}
