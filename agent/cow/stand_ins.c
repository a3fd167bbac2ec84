#include "agent/cow/stand_ins.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/vfs.h>

#include "agent/cow/layers.h"
#include "agent/cow/mirror.h"
#include "agent/cow/overlays.h"
#include "agent/cpus.h"
#include "agent/fuse/watchers.h"
#include "agent/threads.h"
#include "mux/files.h"

#define REPEATED (IN_CREATE | IN_DELETE | IN_MOVE | IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE)

/* A directory of an overlay that we watch. */
struct followed {
	char *path; /* in the hub; NULL once the watch has ended */
	bool is_filled; /* the mirror has all its names */
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct followed *followed; /* by the number of the watch */
static size_t followed_count;
static int events = -1, renewal_watch;
static dev_t mirror_device;

static void note_move(const char *from, const char *to)
{
	for (struct followed *dir = followed; dir < followed + followed_count; dir++) {
		if (!dir->path || !is_at_or_below(dir->path, from))
			continue;

		AUTO(free) char *old = dir->path;

		dir->path = to ? xasprintf("%s%s", to, old + strlen(from)) : NULL;
	}
}

static struct followed *follow(const char *path)
{
	AUTO(free) char *view = overlays_path_in_view(path);
	int number = inotify_add_watch(events, view, REPEATED | IN_ONLYDIR | IN_EXCL_UNLINK);

	if (number < 0)
		return NULL;
	for (; followed_count <= (size_t)number; followed_count++) {
		followed = xreallocarray(followed, followed_count + 1, sizeof(*followed));
		followed[followed_count] = (struct followed){ 0 };
	}

	struct followed *dir = &followed[number];

	if (!dir->path || strcmp(dir->path, path) != 0) {
		free(dir->path);
		*dir = (struct followed){ xstrdup(path) };
	}
	return dir;
}

/* Ends each watch, and moves what it was for to the list, if there is one. */
static void let_go(struct strlist *paths)
{
	for (size_t i = 0; i < followed_count; i++) {
		AUTO(free) char *path = take_ptr(&followed[i].path);

		if (path)
			inotify_rm_watch(events, (int)i);
		if (path && paths)
			strlist_add(paths, path);
	}
}

/* A watch keeps an inode of the overlay alive, with the upper directory that an apply removed. */
static void renew(void)
{
	AUTO(strlist_release) struct strlist paths = { 0 };

	let_go(&paths);
	overlays_refresh();
	for (size_t i = 0; i < paths.count; i++)
		follow(paths.items[i]);
}

static char *path_of(const struct inotify_event *event)
{
	bool is_known = event->wd > 0 && (size_t)event->wd < followed_count;
	const char *dir = is_known ? followed[event->wd].path : NULL;

	return dir && event->len ? xasprintf("%s/%s", dir, event->name) : NULL;
}

static void repeat_move(const struct inotify_event *from, const struct inotify_event *to)
{
	AUTO(free) char *old = from ? path_of(from) : NULL;
	AUTO(free) char *new = to ? path_of(to) : NULL;
	bool is_dir = (from ? from : to)->mask & IN_ISDIR;

	if (old || new)
		mirror_move(old, new, is_dir);
	if (old && is_dir)
		note_move(old, new);
}

static void repeat(const struct inotify_event *event)
{
	AUTO(free) char *path = path_of(event);

	if (event->wd == renewal_watch && !event->len)
		renew();
	if (event->mask & IN_IGNORED && (size_t)event->wd < followed_count &&
	    followed[event->wd].path) {
		mirror_remove(followed[event->wd].path);
		free(take_ptr(&followed[event->wd].path));
	}
	if (!path)
		return;
	if (event->mask & IN_CREATE)
		mirror_create(path, event->mask & IN_ISDIR);
	if (event->mask & IN_DELETE)
		mirror_remove(path);
	if (event->mask & IN_MODIFY)
		mirror_modify(path);
	if (event->mask & IN_ATTRIB)
		mirror_set_attributes(path);
	if (event->mask & IN_CLOSE_WRITE)
		mirror_close_writer(path);
}

/* Hold the mutex. The two halves of a rename follow each other. */
static void repeat_waiting(void)
{
	static _Alignas(struct inotify_event) char bytes[64 * KIB];
	ssize_t len = read(events, bytes, sizeof(bytes));
	const struct inotify_event *event, *from = NULL;

	for (ssize_t at = 0; at < len; at += (ssize_t)(sizeof(*event) + event->len)) {
		event = (const void *)(bytes + at);

		bool ends_move = from && event->mask & IN_MOVED_TO && event->cookie == from->cookie;

		if (from && !ends_move)
			repeat_move(from, NULL);
		if (event->mask & IN_MOVED_TO)
			repeat_move(ends_move ? from : NULL, event);
		else
			repeat(event);
		from = event->mask & IN_MOVED_FROM ? event : NULL;
	}
	if (from)
		repeat_move(from, NULL);
}

static void empty_mirror(void)
{
	AUTO(close) int top = open_dir_in(AT_FDCWD, MIRROR_DIR);
	AUTO(strlist_release) struct strlist shares = { 0 };

	list_in(top, "", &shares);
	for (size_t i = 0; i < shares.count; i++)
		mirror_remove(shares.items[i]);
}

static void *keep_repeating(void *unused)
{
	come_first();
	for (struct watchers watchers = { 0 };;) {
		poll(&(struct pollfd){ events, POLLIN }, 1, -1);

		/* Both halves of a rename are there by then. */
		usleep(1000);
		pthread_mutex_lock(&mutex);
		repeat_waiting();
		if (!watchers_exist(&watchers, mirror_device)) {
			let_go(NULL);
			empty_mirror();
		}
		pthread_mutex_unlock(&mutex);
	}
	return unused;
}

static bool start(void)
{
	if (!mirror_open(&mirror_device))
		return false;
	events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	renewal_watch = inotify_add_watch(events, MIRROR_DIR, IN_ATTRIB);
	if (renewal_watch < 0 || !try_thread(keep_repeating, NULL, SMALL_STACK))
		close_fd(&events);
	return events >= 0;
}

/* A name must be there before the watch, or its removal could raise no event. */
static void fill(const char *path)
{
	AUTO(free) char *view = overlays_path_in_view(path);
	DIR *dir = opendir(view);

	for (const struct dirent *entry; dir && (entry = readdir(dir));) {
		AUTO(free) char *inner = xasprintf("%s/%s", path, entry->d_name);

		mirror_create(inner, entry->d_type == DT_DIR);
	}
	if (dir)
		closedir(dir);
}

static bool provide(const char *path, bool is_dir)
{
	AUTO(free) char *parent =
		is_dir ? NULL : xstrndup(path, (size_t)(strrchr(path, '/') - path));

	repeat_waiting();

	struct followed *dir = follow(is_dir ? path : parent);

	if (!dir)
		return false;
	mirror_provide(path, is_dir);
	if (is_dir && !dir->is_filled)
		fill(path);
	dir->is_filled |= is_dir;
	return true;
}

/* The file's path in the hub, or NULL if it is in no copy-on-write mount. */
static char *locate(const struct caller_path *path, uint32_t mask, struct stat *st)
{
	AUTO(close) int file = caller_open(path, mask & IN_DONT_FOLLOW ? O_NOFOLLOW : 0);
	struct statfs system;

	if (fstatfs(file, &system) < 0 || system.f_type != OVERLAYFS_SUPER_MAGIC ||
	    fstat(file, st) < 0)
		return NULL;

	AUTO(free) char *real = path_of_descriptor(file);
	AUTO(free) char *in_hub = real ? overlays_path_in_hub(real) : NULL;
	AUTO(free) char *in_view = in_hub ? overlays_path_in_view(in_hub) : NULL;
	struct stat ours;

	/* A container has an overlay too, and paths of its own. */
	return in_view && lstat(in_view, &ours) == 0 && ours.st_dev == st->st_dev &&
			       ours.st_ino == st->st_ino
		       ? take_ptr(&in_hub)
		       : NULL;
}

long stand_ins_watch(int inotify, const struct caller_path *path, uint32_t mask)
{
	struct stat st;
	AUTO(free) char *in_hub = locate(path, mask, &st);
	AUTO(close) int theirs = in_hub ? caller_copy_descriptor(path->thread, inotify) : -1;
	long result = CALL_GOES_ON;

	if (theirs < 0)
		return result;

	AUTO(free) char *stand_in = mirror_path(in_hub);

	pthread_mutex_lock(&mutex);
	if ((events >= 0 || start()) && provide(in_hub, S_ISDIR(st.st_mode))) {
		result = inotify_add_watch(theirs, stand_in, mask);
		if (result < 0)
			result = errno == ENOENT ? CALL_GOES_ON : -errno;
	}
	pthread_mutex_unlock(&mutex);
	return result;
}

void stand_ins_raise(const char *path, uint64_t raised)
{
	pthread_mutex_lock(&mutex);
	if (events >= 0 && !overlays_hide(path, raised & FILES_EVENT_REMOVED)) {
		if (raised & FILES_EVENT_REMOVED)
			mirror_remove(path);
		if (raised & FILES_EVENT_CREATED)
			mirror_create(path, raised & FILES_EVENT_DIRECTORY);
		if (raised & FILES_EVENT_MODIFIED)
			mirror_modify(path);
		if (raised & FILES_EVENT_WRITTEN)
			mirror_close_writer(path);
	}
	pthread_mutex_unlock(&mutex);
}
