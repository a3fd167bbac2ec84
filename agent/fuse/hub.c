#include "agent/fuse/hub.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>

#define BACKGROUND_REQUESTS 32
#define STAT_FROM_CACHE 0x4000 /* AT_STATX_DONT_SYNC */

static int device = -1;
static dev_t number_of_hub;
static int connection = -1; /* our directory in FUSE's control file system */

static bool send_to_kernel(struct fuse_out_header header, const void *body, size_t size,
			   const char *name)
{
	struct iovec parts[] = {
		{ &header, sizeof(header) },
		{ (void *)body, size },
		{ (void *)name, name ? strlen(name) + 1 : 0 },
	};

	header.len = (uint32_t)(sizeof(header) + size + parts[2].iov_len);
	return writev(device, parts, ARRAY_SIZE(parts)) >= 0;
}

static bool notify(enum fuse_notify_code code, const void *body, size_t size, const char *name)
{
	return send_to_kernel((struct fuse_out_header){ .error = code }, body, size, name);
}

static bool answer_init(void)
{
	union {
		struct fuse_in_header header;
		char bytes[FUSE_MIN_READ_BUFFER];
	} request;
	const struct fuse_init_out init = {
		.major = FUSE_KERNEL_VERSION,
		.minor = FILES_FUSE_MINOR,
		.max_readahead = FILES_DATA_MAX,
		.flags = FUSE_ASYNC_READ | FUSE_BIG_WRITES | FUSE_DO_READDIRPLUS |
			 FUSE_PARALLEL_DIROPS | FUSE_MAX_PAGES | FUSE_CACHE_SYMLINKS |
			 FUSE_HANDLE_KILLPRIV_V2 | FUSE_POSIX_LOCKS | FUSE_FLOCK_LOCKS,
		.max_background = BACKGROUND_REQUESTS,
		.congestion_threshold =
			UINT16_MAX, /* or a sync would skip files while others wait */
		.max_write = FILES_DATA_MAX,
		.time_gran = 1,
		.max_pages = (uint16_t)(FILES_DATA_MAX / (size_t)sysconf(_SC_PAGESIZE)),
	};

	return read(device, &request, sizeof(request)) > 0 &&
	       send_to_kernel((struct fuse_out_header){ .unique = request.header.unique }, &init,
			      sizeof(init), NULL);
}

/* The answer to FUSE_INIT can only lower it. */
static void raise_read_ahead(unsigned number)
{
	AUTO(free) char *path = xasprintf("/sys/class/bdi/0:%u/read_ahead_kb", number);
	AUTO(close) int fd = open(path, O_WRONLY | O_CLOEXEC);

	dprintf(fd, "%zu", FILES_DATA_MAX / KIB);
}

/* The mount lasts only as long as it takes to open it, so that the guest cannot take it away. */
static int open_connection(unsigned number)
{
	AUTO(free) char *path = xasprintf(HUB_PATH "/%u", number);

	if (mount("fusectl", HUB_PATH, "fusectl", 0, NULL) < 0)
		return -1;

	int fd = open(path, O_PATH | O_CLOEXEC);

	umount2(HUB_PATH, MNT_DETACH);
	return fd;
}

int hub_connect(void)
{
	struct stat st;

	device = open("/dev/fuse", O_RDWR | O_CLOEXEC);

	AUTO(free) char *options =
		xasprintf("fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other", device);

	mkdir("/run/esq", 0755);
	mkdir(HUB_PARENT, 0755);
	mkdir(HUB_PATH, 0755);
	if (mount("esq", HUB_PATH, "fuse.esq", MS_NOSUID | MS_NODEV | MS_NOATIME, options) < 0 ||
	    !answer_init()) {
		close_fd(&device);
	} else if (fstatat(AT_FDCWD, HUB_PATH, &st, STAT_FROM_CACHE) == 0) {
		number_of_hub = st.st_dev;
		raise_read_ahead(minor(st.st_dev));
		connection = open_connection(minor(st.st_dev));
	}
	return device;
}

bool hub_holds(int fd)
{
	struct stat st;

	return fstatat(fd, "", &st, AT_EMPTY_PATH | STAT_FROM_CACHE) == 0 &&
	       st.st_dev == number_of_hub;
}

dev_t hub_device(void)
{
	return number_of_hub;
}

void hub_reply(uint64_t unique, int error, const void *body, size_t size)
{
	send_to_kernel((struct fuse_out_header){ .error = -error, .unique = unique }, body, size,
		       NULL);
}

unsigned hub_count_requests(void)
{
	AUTO(close) int fd = openat(connection, "waiting", O_RDONLY | O_CLOEXEC);
	char text[16] = "";

	(void)!read(fd, text, sizeof(text) - 1);
	return (unsigned)strtoul(text, NULL, 10);
}

/*
 * The kernel lets BACKGROUND_REQUESTS out at a time, oldest first. A statfs of the hub follows them
 * to the host, and once it is back so are they.
 */
void hub_await_requests(void)
{
	for (long left = hub_count_requests(); left > 0; left -= BACKGROUND_REQUESTS)
		statfs(HUB_PATH, &(struct statfs){ 0 });
}

void hub_drop_name(uint64_t dir, const char *name)
{
	struct fuse_notify_inval_entry_out entry = { .parent = dir, .namelen = strlen(name) };

	notify(FUSE_NOTIFY_INVAL_ENTRY, &entry, sizeof(entry), name);
}

/* Dropping a name takes the directory's lock, which lookups and listings hold until they end. */
static void wait_for_readers(uint64_t dir)
{
	hub_drop_name(dir, "/");
}

static void drop_inode(uint64_t node, uint64_t dir, int64_t from)
{
	struct fuse_notify_inval_inode_out inode = { .ino = node, .off = from };

	if (notify(FUSE_NOTIFY_INVAL_INODE, &inode, sizeof(inode), NULL) || !dir)
		return;

	/* The reply that introduces the node may be delivered, but not yet acted on. */
	wait_for_readers(dir);
	notify(FUSE_NOTIFY_INVAL_INODE, &inode, sizeof(inode), NULL);
}

void hub_drop_attributes(uint64_t node, uint64_t dir)
{
	drop_inode(node, dir, -1);
}

void hub_drop_content(uint64_t node, uint64_t dir)
{
	drop_inode(node, dir, 0);
}

void hub_drop_listing(uint64_t node, uint64_t dir)
{
	wait_for_readers(node);
	drop_inode(node, dir, 0);
}
