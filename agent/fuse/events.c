#include "agent/fuse/events.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "agent/cow/overlays.h"
#include "agent/cow/stand_ins.h"
#include "agent/fuse/hub.h"
#include "agent/fuse/watchers.h"

#define ONLY_FROM_CACHE 0x20 /* RESOLVE_CACHED */

/* The call that is being made. Its file is a ghost: a node of our own that nobody may cache. */
static struct {
	atomic_uint thread; /* or 0 */
	mode_t type;
	bool exists; /* so the call removes it */
	bool was_shown;
} ghost;

static struct watchers watchers;
static bool is_unwatched;

static void show_ghost(uint64_t unique)
{
	/* The host counts its nodes from the other end. */
	static uint64_t last_node = UINT64_MAX;
	const struct fuse_entry_out entry = {
		.nodeid = --last_node,
		.attr = { .ino = last_node, .mode = ghost.type, .nlink = 1 },
	};

	ghost.was_shown = true;
	hub_reply(unique, 0, &entry, sizeof(entry));
}

bool events_take_request(const struct fuse_in_header *request)
{
	if (!request->pid || request->pid != ghost.thread)
		return false;
	switch (request->opcode) {
	case FUSE_LOOKUP:
		if (ghost.exists)
			show_ghost(request->unique);
		else
			hub_reply(request->unique, ENOENT, NULL, 0);
		return true;
	case FUSE_MKNOD:
	case FUSE_MKDIR:
		show_ghost(request->unique);
		return true;
	case FUSE_UNLINK:
	case FUSE_RMDIR:
		/* With no lookup, the kernel has a real file there, and would take that for gone.
		 */
		hub_reply(request->unique, ghost.was_shown ? 0 : EPERM, NULL, 0);
		return true;
	default:
		return false;
	}
}

static int call_on_ghost(int dir, const char *name, bool is_dir, bool removes)
{
	ghost.type = is_dir ? S_IFDIR : S_IFREG;
	ghost.exists = removes;
	ghost.was_shown = false;
	ghost.thread = (unsigned)gettid();

	int result = removes  ? unlinkat(dir, name, is_dir ? AT_REMOVEDIR : 0)
		     : is_dir ? mkdirat(dir, name, 0)
			      : mknodat(dir, name, S_IFREG, 0);

	ghost.thread = 0;
	return result;
}

static bool is_cached(int dir, const char *name)
{
	const uint64_t how[] = { O_PATH | O_NOFOLLOW | O_CLOEXEC, 0, ONLY_FROM_CACHE };
	AUTO(close) int fd = (int)syscall(SYS_openat2, dir, name, how, sizeof(how));

	return fd >= 0;
}

static void replay(int dir, uint64_t dir_node, const char *name, uint64_t events)
{
	const struct timespec modified[2] = { { .tv_nsec = UTIME_OMIT }, { .tv_nsec = UTIME_NOW } };
	bool is_dir = events & FILES_EVENT_DIRECTORY;

	/* The kernel may remember that the name is gone. */
	if (events & FILES_EVENT_REMOVED && call_on_ghost(dir, name, is_dir, true) < 0 &&
	    errno == ENOENT) {
		hub_drop_name(dir_node, name);
		call_on_ghost(dir, name, is_dir, true);
	}

	/* A ghost would push a directory from under the programs and mounts that are in it. */
	if (events & FILES_EVENT_CREATED && is_dir && is_cached(dir, name))
		events |= FILES_EVENT_MODIFIED;
	else if (events & FILES_EVENT_CREATED && call_on_ghost(dir, name, is_dir, false) == 0)
		fstatat(dir, name, &(struct stat){ 0 }, AT_SYMLINK_NOFOLLOW);

	/* The host changes nothing for the first, and never hears of the second. */
	if (events & FILES_EVENT_MODIFIED)
		utimensat(dir, name, modified, AT_SYMLINK_NOFOLLOW);
	if (events & FILES_EVENT_WRITTEN) {
		AUTO(close) int fd =
			openat(dir, name, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	}
}

void events_raise(const struct files_order *order, const char *path)
{
	const char *slash = strrchr(path, '/');
	AUTO(free) char *parent = xasprintf(HUB_PATH "/%.*s", (int)(slash - path), path);

	if (overlays_cover(parent)) {
		stand_ins_raise(path, order->value);
		return;
	}
	is_unwatched = is_unwatched || !watchers_exist(&watchers, hub_device());
	if (is_unwatched)
		return;

	AUTO(close) int dir = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);

	/* Through a symlink, the calls would be real ones on the guest's disk. */
	if (hub_holds(dir))
		replay(dir, order->node, slash + 1, order->value);
}

void events_rest(void)
{
	is_unwatched = false;
}
