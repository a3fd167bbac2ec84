#include "agent/cow/overlays.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mount.h>

#include "agent/cow/incomplete.h"
#include "agent/cow/watch.h"
#include "agent/disk_sync.h"
#include "agent/fuse/hub.h"
#include "agent/init/handover.h"

struct lower {
	struct lower *next;
	char *path, *key, *target; /* there is one for each target */
};

/* One thread adds to it, and nothing leaves. */
static _Atomic(struct lower *) lowers;
static bool dropping;

static int make_dir_in(int parent, const char *name, mode_t mode)
{
	mkdirat(parent, name, mode);
	return open_dir_in(parent, name);
}

/* The top of an overlay has the owner and mode of the upper directory. */
static bool make_upper(int store, const char *lower)
{
	struct stat st;

	return stat(lower, &st) == 0 && fchownat(store, "upper", st.st_uid, st.st_gid, 0) == 0 &&
	       fchmodat(store, "upper", st.st_mode & 07777, 0) == 0;
}

static bool mount_view(const char *lower, const char *key, const char *view)
{
	mkdir("/var", 0755);
	mkdir("/var/lib", 0755);
	mkdir("/var/lib/esq", 0755);

	AUTO(close) int stores = make_dir_in(AT_FDCWD, COW_STORE_DIR, 0700);
	AUTO(close) int runs = make_dir_in(AT_FDCWD, COW_RUN_DIR, 0700);
	AUTO(close) int store = make_dir_in(stores, key, 0700);
	AUTO(close) int run = make_dir_in(runs, key, 0700);
	AUTO(free)
	char *options = xasprintf("lowerdir=%s,upperdir=" COW_STORE_DIR "/%s/upper,"
				  "workdir=" COW_STORE_DIR "/%s/work,"
				  "redirect_dir=on,metacopy=off,index=off,xino=off",
				  lower, key, key);
	bool is_new = mkdirat(store, "upper", 0755) == 0;

	mkdirat(store, "work", 0700);
	if (!make_upper(store, lower) || symlinkat(lower, run, COW_LOWER) < 0 ||
	    mkdir(view, 0700) < 0 ||
	    mount("esq", view, "overlay", MS_NOSUID | MS_NODEV | MS_NOATIME, options) < 0)
		return false;

	/* Under systemd its binds would otherwise pass mounts on to each other. */
	if (handover_done())
		mount(NULL, view, NULL, MS_PRIVATE, NULL);
	if (!watch_mount(key, !is_new && !incomplete_has_mark(store)))
		return false;
	incomplete_begin(store);
	return disk_sync_regularly();
}

bool overlay_mount(const char *lower, const char *key, const char *target)
{
	AUTO(free) char *view = xasprintf(COW_RUN_DIR "/%s/" COW_VIEW, key);
	AUTO(free) char *targets = xasprintf(COW_RUN_DIR "/%s/" COW_TARGETS, key);
	struct lower *added = xmalloc(sizeof(*added));

	*added = (struct lower){ lowers, xstrdup(lower), xstrdup(key), xstrdup(target) };
	lowers = added;
	if (access(targets, F_OK) < 0 && !mount_view(lower, key, view))
		return false;

	AUTO(close) int fd = open(targets, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

	if (write(fd, target, strlen(target) + 1) < 0)
		return false;
	return mount(view, target, NULL, MS_BIND, NULL) == 0;
}

bool overlays_cover(const char *path)
{
	for (const struct lower *lower = lowers; lower; lower = lower->next)
		if (is_at_or_below(path, lower->path))
			return true;
	return false;
}

static const char *share_of(const struct lower *lower)
{
	return lower->path + sizeof(HUB_PATH);
}

/* One that lies within another was mounted later, and so comes first. */
char *overlays_path_in_hub(const char *guest_path)
{
	for (const struct lower *lower = lowers; lower; lower = lower->next)
		if (is_at_or_below(guest_path, lower->target))
			return xasprintf("%s%s", share_of(lower),
					 guest_path + strlen(lower->target));
	return NULL;
}

static char *path_in_layer(const char *in_hub, const char *dir, const char *layer)
{
	for (const struct lower *lower = lowers; lower; lower = lower->next)
		if (is_at_or_below(in_hub, share_of(lower)))
			return xasprintf("%s/%s/%s%s", dir, lower->key, layer,
					 in_hub + strlen(share_of(lower)));
	return NULL;
}

char *overlays_path_in_view(const char *in_hub)
{
	return path_in_layer(in_hub, COW_RUN_DIR, COW_VIEW);
}

bool overlays_hide(const char *in_hub, bool is_removal)
{
	AUTO(free) char *path = path_in_layer(in_hub, COW_STORE_DIR, "upper");
	struct stat st;

	return path && lstat(path, &st) == 0 && (is_removal || !S_ISDIR(st.st_mode));
}

void overlays_refresh(void)
{
	AUTO(strlist_release) struct strlist keys = { 0 };

	layers_list_mounted(&keys);
	for (size_t i = 0; i < keys.count; i++)
		layers_refresh(keys.items[i]);
}

void overlays_before_drop(void)
{
	dropping = lowers != NULL;
}

void overlays_after_drops(void)
{
	if (dropping)
		overlays_refresh();
	dropping = false;
}
