#include "agent/cow/watch.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/inotify.h>
#include <sys/syscall.h>

#include "agent/cow/bases.h"
#include "agent/cpus.h"
#include "agent/small_files.h"
#include "agent/threads.h"

/* Most temporary files are gone again by then, and the others are asked for together. */
#define GATHER_US 10000
#define BLIND_INTERVAL_MS 1000

#define EVENTS (IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_ONLYDIR)
#define COPY_OF_MOUNT 1 /* OPEN_TREE_CLONE */
#define WANT_BIRTH 0x800 /* STATX_BTIME */

struct mount {
	struct mount *next;
	char *key;
	int lower; /* in a mount of its own, since an init unmounts ours before it ends programs */
	struct shadows shadows;
	struct strlist changed;
};

struct watched {
	struct mount *mount;
	char *dir;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct mount *mounts;
static struct watched *watched; /* by the number of the watch */
static size_t watched_count;
static atomic_int events = -1;
static atomic_bool busy, blind; /* the second: events were lost, or a directory has no watch */

static void watch_dir(void *context, const char *dir)
{
	struct mount *mount = context;
	AUTO(free) char *path = xasprintf(COW_STORE_DIR "/%s/upper/%s", mount->key, dir);
	int number = inotify_add_watch(events, path, EVENTS);

	if (number < 0) {
		blind |= errno != ENOENT && errno != ENOTDIR;
		return;
	}
	for (; watched_count <= (size_t)number; watched_count++) {
		watched = xreallocarray(watched, watched_count + 1, sizeof(*watched));
		watched[watched_count] = (struct watched){ 0 };
	}
	free(watched[number].dir);
	watched[number] = (struct watched){ mount, xstrdup(dir) };
}

/* A directory's attributes say whether it shows the host's names. */
static void take_event(const struct inotify_event *event)
{
	if (event->mask & IN_Q_OVERFLOW) {
		blind = true;
		return;
	}

	struct watched *at = &watched[event->wd];

	if (event->mask & IN_IGNORED)
		free(take_ptr(&at->dir));
	else if (at->dir && event->len && (event->mask & IN_ISDIR || !(event->mask & IN_ATTRIB)))
		strlist_printf(&at->mount->changed, "%s%s%s", at->dir, *at->dir ? "/" : "",
			       event->name);
}

/* A read that leaves room for another event has emptied the queue. */
static void take_events(void)
{
	static _Alignas(struct inotify_event) char bytes[64 * KIB];
	const struct inotify_event *event;

	for (ssize_t len = sizeof(bytes); len > (ssize_t)(sizeof(bytes) - KIB);) {
		len = read(events, bytes, sizeof(bytes));
		for (ssize_t at = 0; at < len; at += (ssize_t)(sizeof(*event) + event->len)) {
			event = (const void *)(bytes + at);
			take_event(event);
		}
	}
}

static void update(struct mount *mount, bool all, const struct cow_base *unasked)
{
	AUTO(layers_close) struct layers layers = LAYERS_INIT;
	const struct dir_watcher watcher = { watch_dir, mount };

	strlist_sort_unique(&mount->changed);
	if (layers_open_store(&layers, mount->key)) {
		layers.lower = open_dir_in(mount->lower, "");
		layers_lock(&layers);
		shadows_load(&mount->shadows, &layers);
		if (all)
			bases_update(&mount->shadows, &layers, unasked, &watcher);
		else
			bases_update_at(&mount->shadows, &layers, &mount->changed, &watcher);
		shadows_store(&mount->shadows, &layers);
	}
	strlist_release(&mount->changed);
}

bool watch_has_news(void)
{
	return events >= 0 && (poll(&(struct pollfd){ events, POLLIN }, 1, 0) || busy || blind);
}

void watch_catch_up(void)
{
	if (!watch_has_news())
		return;
	pthread_mutex_lock(&mutex);
	busy = true;
	take_events();

	bool all = atomic_exchange(&blind, false);

	for (struct mount *mount = mounts; mount; mount = mount->next)
		if (all || mount->changed.count)
			update(mount, all, NULL);
	busy = false;
	pthread_mutex_unlock(&mutex);
}

static void *keep_watch(void *unused)
{
	come_first();
	for (;;) {
		poll(&(struct pollfd){ events, POLLIN }, 1, blind ? BLIND_INTERVAL_MS : -1);
		usleep(GATHER_US);
		watch_catch_up();
	}
	return unused;
}

static bool start(void)
{
	set_kernel_value("/proc/sys/fs/inotify/max_user_watches", "1048576");
	events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	return events >= 0 && try_thread(keep_watch, NULL, SMALL_STACK);
}

/* Version 1 noted no reads. But a file that is older than the store had only one version in it. */
static struct cow_base migrate(struct mount *mount)
{
	AUTO(layers_close) struct layers layers = LAYERS_INIT;
	struct cow_base base = { BASE_BY_TIME };
	struct {
		uint32_t mask, before[19];
		int64_t birth_s;
		uint32_t birth_ns, after[41];
	} extended = { 0 };

	if (!layers_open_store(&layers, mount->key))
		return base;
	syscall(SYS_statx, layers.store, "upper", 0, WANT_BIRTH, &extended);
	base.since = time_ns((struct timespec){ extended.birth_s, extended.birth_ns });
	shadows_load(&mount->shadows, &layers);

	AUTO(free) struct shadow **all = shadows_list(&mount->shadows);

	for (struct shadow **each = all; *each; each++) {
		struct cow_base older = (*each)->base;

		older.since = MIN(older.since, base.since);
		shadows_put(&mount->shadows, (*each)->path, &older);
	}
	return base;
}

bool watch_mount(const char *key, bool is_of_version_1)
{
	AUTO(free) char *path = xasprintf(COW_RUN_DIR "/%s/" COW_LOWER, key);
	int lower = (int)syscall(SYS_open_tree, AT_FDCWD, path, COPY_OF_MOUNT | O_CLOEXEC);

	/* Kernels before 5.2 make no such copy. */
	if (lower < 0 && (lower = open(path, O_PATH | O_CLOEXEC)) < 0)
		return false;

	struct mount *mount = xcalloc(1, sizeof(*mount));

	mount->key = xstrdup(key);
	mount->lower = lower;
	pthread_mutex_lock(&mutex);
	mount->next = mounts;
	mounts = mount;

	/* It is too late to ask for a change from before this boot. */
	struct cow_base unasked =
		is_of_version_1 ? migrate(mount) : (struct cow_base){ BASE_UNKNOWN };
	bool runs = events >= 0 || start();

	if (runs)
		update(mount, true, &unasked);
	pthread_mutex_unlock(&mutex);
	return runs;
}
