#include "agent/fuse/guest_only.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/statvfs.h>

#include "agent/cow/layers.h"
#include "agent/fuse/hub.h"
#include "agent/small_files.h"

#define BIND_TRIES 500
#define NO_REPLACE 1 /* RENAME_NOREPLACE */

/* For each mount name, a tree NAME/dirs and a list NAME/paths of what is bound from it. */
#define STORE "/var/lib/esq/guest-only"

struct bind {
	struct bind *next;
	char *share, *path; /* in the store, which does not follow the rename of a parent */
	struct strlist targets;
	ino_t ino;
};

/* For the binds, the patterns and the stored lists. Nobody touches a mount while holding it. */
static pthread_mutex_t records = PTHREAD_MUTEX_INITIALIZER;
static struct bind *binds;
static struct strlist patterns;

/* For a whole removal or rename. */
static pthread_mutex_t changing = PTHREAD_MUTEX_INITIALIZER;

static pthread_mutex_t *lock(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	return mutex;
}
DEFINE_AUTO(pthread_mutex_unlock, pthread_mutex_t *)

static char *source_of(const char *share, const char *path)
{
	return xasprintf(STORE "/%s/dirs/%s", share, path);
}

static void read_list(const char *share, struct strlist *paths)
{
	AUTO(free) char *file = xasprintf(STORE "/%s/paths", share);
	AUTO(close) int fd = open(file, O_RDONLY | O_CLOEXEC);
	AUTO(buf_release) struct buf list = { 0 };

	read_to_end(fd, &list);
	for (size_t at = 0; at < list.len; at += strlen(list.data + at) + 1)
		strlist_add(paths, list.data + at);
}

static bool add_to_list(const char *share, const char *path)
{
	AUTO(free) char *file = xasprintf(STORE "/%s/paths", share);
	AUTO(close) int fd = open(file, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);

	return fd >= 0 && write(fd, path, strlen(path) + 1) > 0;
}

static void remove_from_list(const char *share, const char *path)
{
	AUTO(free) char *file = xasprintf(STORE "/%s/paths", share);
	AUTO(strlist_release) struct strlist paths = { 0 };
	AUTO(buf_release) struct buf list = { 0 };

	read_list(share, &paths);
	for (size_t i = 0; i < paths.count; i++)
		if (strcmp(paths.items[i], path) != 0)
			buf_add(&list, paths.items[i], strlen(paths.items[i]) + 1);
	replace_file(file, &list, 0644);
}

/* The host answers each mkdir with an order to bind. */
void guest_only_remake(const char *id, const char *share)
{
	AUTO(strlist_release) struct strlist paths = { 0 };

	read_list(share, &paths);
	for (size_t i = 0; i < paths.count; i++) {
		AUTO(free) char *mount_point = xasprintf(HUB_PATH "/%s/%s", id, paths.items[i]);

		mkdir(mount_point, 0755);
	}
}

static void bind_release(struct bind *bind)
{
	free(bind->share);
	free(bind->path);
	strlist_release(&bind->targets);
}
#define auto_bind_release bind_release

static struct bind bind_of(const char *share, const char *path, const char *const *targets)
{
	struct bind bind = { .share = xstrdup(share), .path = xstrdup(path) };

	strlist_add_all(&bind.targets, targets);
	return bind;
}

static void forget(const char *share, const char *path)
{
	for (struct bind **link = &binds, *bind; (bind = *link); link = &bind->next) {
		if (strcmp(bind->share, share) != 0 || strcmp(bind->path, path) != 0)
			continue;
		*link = bind->next;
		bind_release(bind);
		free(bind);
		return;
	}
}

static bool record(const char *share, const char *path, const char *const *targets, bool is_new)
{
	AUTO(pthread_mutex_unlock) pthread_mutex_t *held = lock(&records);
	AUTO(free) char *source = source_of(share, path);
	struct stat st;

	if (stat(source, &st) < 0 || (is_new && !add_to_list(share, path)))
		return false;
	forget(share, path);

	struct bind *bind = xmalloc(sizeof(*bind));

	*bind = bind_of(share, path, targets);
	bind->ino = st.st_ino;
	bind->next = binds;
	binds = bind;
	return true;
}

static void strike(const struct bind *bind)
{
	AUTO(pthread_mutex_unlock) pthread_mutex_t *held = lock(&records);

	forget(bind->share, bind->path);
	remove_from_list(bind->share, bind->path);
}

/* The order can overtake the mkdir's reply. Until then the kernel takes the name for absent. */
static bool bind_once_made(const char *source, const char *mount_point)
{
	for (int tries = 1; mount(source, mount_point, NULL, MS_BIND, NULL) < 0; tries++) {
		if (errno != ENOENT || tries == BIND_TRIES)
			return false;
		usleep(2000);
	}
	return true;
}

static bool bind_all(const char *source, const char *const *targets, const char *path)
{
	for (; *targets; targets++) {
		AUTO(free) char *mount_point = xasprintf("%s/%s", *targets, path);

		if (!bind_once_made(source, mount_point))
			return false;
	}
	return true;
}

/* Under systemd, mounts are passed on between the targets, and lie on top of each other. */
static void unbind_all(const char *const *targets, const char *path)
{
	for (; *targets; targets++) {
		AUTO(free) char *mount_point = xasprintf("%s/%s", *targets, path);

		while (umount2(mount_point, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
			continue;
	}
}

bool guest_only_bind(const char *share, const char *path, const char *const *targets, uid_t uid,
		     gid_t gid)
{
	AUTO(free) char *source = source_of(share, path);

	make_parents(source);

	bool is_new = mkdir(source, 0755) == 0;

	/* Every user of the guest may write to a mount. */
	if (is_new ? chmod(source, 0777) < 0 || chown(source, uid, gid) < 0 : errno != EEXIST)
		return false;
	return record(share, path, targets, is_new) && bind_all(source, targets, path);
}

void guest_only_expect(const char *const *name_patterns)
{
	AUTO(pthread_mutex_unlock) pthread_mutex_t *held = lock(&records);

	strlist_release(&patterns);
	strlist_add_all(&patterns, name_patterns);
}

/* The patterns cover one that is not bound yet, and the binds one that was renamed. */
bool guest_only_may_be(const struct caller_path *path)
{
	const char *name = caller_path_name(path);

	if (pthread_mutex_trylock(&records))
		return true;

	AUTO(pthread_mutex_unlock) pthread_mutex_t *held = &records;

	for (size_t i = 0; i < patterns.count; i++)
		if (fnmatch(patterns.items[i], name, 0) == 0)
			return true;
	for (const struct bind *bind = binds; bind; bind = bind->next) {
		const char *slash = strrchr(bind->path, '/');

		if (strcmp(slash ? slash + 1 : bind->path, name) == 0)
			return true;
	}
	return false;
}

/* What a path of the caller's leads to. Zero is nothing in a writable mount. */
struct found {
	char *path; /* absolute */
	bool is_dir;
	struct bind bind; /* a copy, if it is a guest-only directory */
	size_t top_len; /* of the bind's target in the path, with the slash */
};

static void auto_found_release(struct found *found)
{
	free(found->path);
	bind_release(&found->bind);
}

static void find_bind(struct found *found, ino_t ino)
{
	AUTO(pthread_mutex_unlock) pthread_mutex_t *held = lock(&records);

	for (const struct bind *bind = binds; bind; bind = bind->next) {
		for (size_t i = 0; bind->ino == ino && i < bind->targets.count; i++) {
			if (!is_at_or_below(found->path, bind->targets.items[i]))
				continue;
			found->top_len = strlen(bind->targets.items[i]) + 1;
			found->bind =
				bind_of(bind->share, bind->path, strlist_vector(&bind->targets));
			return;
		}
	}
}

static struct found find(const struct caller_path *path)
{
	AUTO(close) int parent = caller_open_parent(path);
	AUTO(free) char *above = hub_holds(parent) ? path_of_descriptor(parent) : NULL;
	const char *name = caller_path_name(path);
	struct found found = { 0 };
	struct statvfs mount;
	struct stat st;

	if (!above || !strcmp(name, ".") || !strcmp(name, "..") || fstatvfs(parent, &mount) < 0 ||
	    mount.f_flag & ST_RDONLY)
		return found;
	found.path = xasprintf("%s/%s", above, name);

	/* The lookup of a new guest-only directory waits until that is bound. */
	AUTO(close) int dir = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	found.is_dir = dir >= 0;
	if (found.is_dir && !hub_holds(dir) && fstat(dir, &st) == 0)
		find_bind(&found, st.st_ino);
	return found;
}

static long remove_dir(const struct found *found)
{
	if (found->bind.share) {
		AUTO(free) char *source = source_of(found->bind.share, found->bind.path);

		if (rmdir(source) < 0)
			return -errno;
		strike(&found->bind);
		unbind_all(strlist_vector(&found->bind.targets), found->path + found->top_len);
	}
	return rmdir(found->path) < 0 ? -errno : 0;
}

long guest_only_remove(const struct caller_path *path)
{
	AUTO(found_release) struct found found = find(path);

	if (!found.bind.share)
		return CALL_GOES_ON;

	AUTO(pthread_mutex_unlock) pthread_mutex_t *held = lock(&changing);

	return remove_dir(&found);
}

static long move(const struct found *from, const struct found *to)
{
	const struct bind *bind = &from->bind;
	const char *const *targets = strlist_vector(&bind->targets);
	const char *old_path = from->path + from->top_len, *new_path = to->path + from->top_len;
	AUTO(free) char *old_source = source_of(bind->share, bind->path);
	AUTO(free) char *new_source = source_of(bind->share, new_path);

	/* If the store has something else there, mv copies. */
	make_parents(new_source);
	if (rename(old_source, new_source) < 0)
		return -EXDEV;
	unbind_all(targets, old_path);
	if (rename(from->path, to->path) < 0) {
		long failure = -errno;

		rename(new_source, old_source);
		bind_all(old_source, targets, old_path);
		return failure;
	}
	strike(bind);
	if (!record(bind->share, new_path, targets, true) ||
	    !bind_all(new_source, targets, new_path))
		return -errno;
	return 0;
}

long guest_only_rename(const struct caller_path *old, const struct caller_path *new, unsigned flags)
{
	AUTO(found_release) struct found from = find(old);
	AUTO(found_release) struct found to = find(new);

	if (!from.is_dir || !to.path || !strcmp(from.path, to.path) || flags & ~NO_REPLACE ||
	    (flags && to.is_dir))
		return CALL_GOES_ON;
	if (!from.bind.share)
		return to.bind.share ? -EXDEV : CALL_GOES_ON;
	if (strncmp(from.path, to.path, from.top_len) != 0)
		return CALL_GOES_ON;

	AUTO(pthread_mutex_unlock) pthread_mutex_t *held = lock(&changing);
	long result = to.is_dir ? remove_dir(&to) : 0;

	return result ? result : move(&from, &to);
}
