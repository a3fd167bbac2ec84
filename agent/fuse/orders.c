#include "agent/fuse/orders.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "agent/cow/overlays.h"
#include "agent/cow/watch.h"
#include "agent/fuse/events.h"
#include "agent/fuse/guest_only.h"
#include "agent/fuse/hub.h"
#include "agent/fuse/traps.h"
#include "agent/small_files.h"

static char *failure(const char *action, const char *path)
{
	return xasprintf("cannot %s %s: %s", action, path, strerror(errno));
}

static char *in_hub(const char *path)
{
	return xasprintf(HUB_PATH "/%s", path);
}

/* Fails with EEXIST if it was there. */
static bool make_path(const char *path)
{
	if (mkdir(path, 0755) == 0)
		return true;
	if (errno != ENOENT)
		return false;

	AUTO(free) char *parent = xstrndup(path, (size_t)(strrchr(path, '/') - path));

	return (make_path(parent) || errno == EEXIST) && mkdir(path, 0755) == 0;
}

void orders_warm_up(void)
{
	const char *path = "/mnt/.esq";

	if (mkdir(path, 0755) == 0)
		rmdir(path);
}

static char *mount_share(const char *id, const char *target, bool read_only)
{
	const unsigned long flags = MS_BIND | MS_REMOUNT | MS_NOSUID | MS_NODEV | MS_NOATIME;
	AUTO(free) char *source = in_hub(id);

	if (!make_path(target) && errno != EEXIST)
		return failure("make", target);
	if (mount(source, target, NULL, MS_BIND, NULL) < 0 ||
	    (read_only && mount(NULL, target, NULL, flags | MS_RDONLY, NULL) < 0))
		return failure("mount at", target);
	return NULL;
}

static char *mount_cow_share(const char *id, const char *target, const char *key)
{
	AUTO(free) char *source = in_hub(id);

	if (!make_path(target) && errno != EEXIST)
		return failure("make", target);
	return overlay_mount(source, key, target) ? NULL : failure("mount an overlay at", target);
}

static void unmount_share(const char *target, bool remove_mount_point)
{
	if (umount2(target, MNT_DETACH) == 0 && remove_mount_point)
		rmdir(target);
}

static char *flush(void)
{
	AUTO(close) int hub = open(HUB_PATH, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (hub < 0)
		return failure("open", HUB_PATH);

	/*
	 * Recent kernels only start the writes of a FUSE file system, and skip a page that is on
	 * its way already. A write that the host refused is the business of its program.
	 */
	hub_await_requests();
	syncfs(hub);
	hub_await_requests();
	return NULL;
}

static char *bind_guest_only(const struct files_order *order, const char *const *texts)
{
	if (guest_only_bind(texts[0], texts[1], texts + 2, (uid_t)(order->value >> 32),
			    (gid_t)order->value))
		return NULL;
	return failure("keep on the guest's disk", texts[1]);
}

static void refresh(const char *path)
{
	AUTO(free) char *file = in_hub(path);

	lstat(file, &(struct stat){ 0 });
}

static void list_ahead(const char *path)
{
	AUTO(free) char *dir = in_hub(path);
	AUTO(close) int fd = open(dir, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	char entries[32 * KIB];

	while (syscall(SYS_getdents64, fd, entries, sizeof(entries)) > 0)
		continue;
}

char *order_carry_out(const struct files_order *order, const struct strlist *texts)
{
	char *const *text = texts->items;

	if (order->type >= FILES_DROP_NAME && order->type <= FILES_DROP_LISTING)
		overlays_before_drop();
	switch (order->type) {
	case FILES_DROP_NAME:
		hub_drop_name(order->node, text[0]);
		return NULL;
	case FILES_DROP_ATTRIBUTES:
		hub_drop_attributes(order->node, order->value);
		return NULL;
	case FILES_DROP_CONTENT:
		hub_drop_content(order->node, order->value);
		return NULL;
	case FILES_DROP_LISTING:
		hub_drop_listing(order->node, order->value);
		return NULL;
	case FILES_REFRESH:
		refresh(text[0]);
		return NULL;
	case FILES_RAISE_EVENT:
		events_raise(order, text[0]);
		return NULL;
	case FILES_MOUNT:
		return mount_share(text[0], text[1], order->value);
	case FILES_MOUNT_COW:
		return mount_cow_share(text[0], text[1], text[2]);
	case FILES_UNMOUNT:
		unmount_share(text[0], order->value);
		return NULL;
	case FILES_FLUSH:
		return flush();
	case FILES_REMAKE_GUEST_ONLY:
		guest_only_remake(text[0], text[1]);
		return NULL;
	case FILES_BIND_GUEST_ONLY:
		return bind_guest_only(order, strlist_vector(texts));
	case FILES_SET_TRAPS:
		guest_only_expect(strlist_vector(texts));
		traps_set((enum files_traps)order->value);
		return NULL;
	case FILES_LIST_AHEAD:
		hub_drop_content(order->node, 0);
		list_ahead(text[0]);
		return NULL;
	case FILES_TRIM:
		set_kernel_value("/proc/sys/vm/drop_caches", "2");
		return NULL;
	case FILES_SYNC:
	case FILES_PARK:
		overlays_after_drops();
		watch_catch_up();
		return NULL;
	default:
		return xstrdup("this guest was started by an older esq, which cannot do that");
	}
}
