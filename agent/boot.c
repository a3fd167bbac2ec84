#include "agent/boot.h"

#include <dirent.h>
#include <fcntl.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "agent/cow/incomplete.h"
#include "agent/fatal.h"
#include "agent/small_files.h"

#define ROOT_DISK "/dev/vda"
#define EXT4_IOC_RESIZE_FS _IOW('f', 16, uint64_t)

static void mount_or_die(const char *type, const char *target, unsigned long flags,
			 const char *options)
{
	mkdir(target, 0755);
	if (mount(type, target, type, flags, options) < 0)
		fatal("cannot mount %s", target);
}

static void load_modules(void)
{
	struct dirent **entries;
	int count = scandir("/modules", &entries, NULL, alphasort);

	for (int i = 0; i < count; i++) {
		AUTO(free) struct dirent *entry = entries[i];
		AUTO(free) char *path = xasprintf("/modules/%s", entry->d_name);

		if (entry->d_name[0] == '.')
			continue;

		AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC);

		if (syscall(SYS_finit_module, fd, "", 0) < 0 && errno != EEXIST)
			fatal("cannot load the kernel module %s", entry->d_name);
		unlink(path);
	}
	if (count >= 0)
		free(entries);
}

/* Ask before it is mounted. The offsets are those of ext4's superblock. */
static bool was_closed_cleanly(void)
{
	const unsigned state = 0x3a, is_clean = 1, features = 0x60, needs_recovery = 4;
	AUTO(close) int disk = open(ROOT_DISK, O_RDONLY | O_CLOEXEC);
	unsigned char block[0x64];

	return pread(disk, block, sizeof(block), KIB) == sizeof(block) && block[state] & is_clean &&
	       !(block[features] & needs_recovery);
}

/* Access times would turn every read into a journal write. */
static bool mount_root(const char *options)
{
	return mount(ROOT_DISK, "/disk", "ext4", MS_NOATIME, options) == 0;
}

static void enter_root_disk(void)
{
	mkdir("/disk", 0755);

	/*
	 * From Linux 5.13, ext4 loads the map of all free blocks a few seconds after the mount. So
	 * every VM of a snapshot would do that again, into memory of its own.
	 */
	if (!mount_root("noinit_itable,no_prefetch_block_bitmaps") && !mount_root("noinit_itable"))
		fatal("cannot mount the image's disk as ext4");
	mkdir("/disk/dev", 0755);
	if (mount("/dev", "/disk/dev", NULL, MS_MOVE, NULL) < 0 || chdir("/disk") < 0 ||
	    mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 || chdir("/") < 0)
		fatal("cannot move to the image's disk");
}

/* The kernel does nothing if the file system fills the disk already. */
static void grow_root(void)
{
	AUTO(close) int disk = open(ROOT_DISK, O_RDONLY | O_CLOEXEC);
	AUTO(close) int root = open("/", O_RDONLY | O_CLOEXEC);
	off_t size = lseek(disk, 0, SEEK_END);
	struct statfs fs;

	if (size < 0 || fstatfs(root, &fs) < 0)
		fatal("cannot measure the disk");

	uint64_t blocks = (uint64_t)size / fs.f_bsize;

	/* EPERM: it has met errors, as when the host's disk filled. Its files still count. */
	if (ioctl(root, EXT4_IOC_RESIZE_FS, &blocks) < 0 && errno != EPERM)
		fatal("cannot grow the file system to the disk's size");
}

static void mount_kernel_file_systems(void)
{
	const unsigned long inert = MS_NOSUID | MS_NODEV | MS_NOEXEC;

	mount_or_die("proc", "/proc", inert, NULL);
	mount_or_die("sysfs", "/sys", inert, NULL);
	mount_or_die("cgroup2", "/sys/fs/cgroup", inert, NULL);
	mount_or_die("devpts", "/dev/pts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666");
	mount_or_die("tmpfs", "/dev/shm", MS_NOSUID | MS_NODEV, "mode=1777");
	mount_or_die("tmpfs", "/run", MS_NOSUID | MS_NODEV, "mode=755");
	if (symlink("/proc/self/fd", "/dev/fd") < 0 || symlink("fd/0", "/dev/stdin") < 0 ||
	    symlink("fd/1", "/dev/stdout") < 0 || symlink("fd/2", "/dev/stderr") < 0)
		fatal("cannot make the links in /dev");
}

static void raise_loopback(void)
{
	AUTO(close) int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK };

	if (ioctl(fd, SIOCSIFFLAGS, &request) < 0)
		fatal("cannot bring up the loopback interface");
}

/* A container export leaves /etc/hosts empty, and then even localhost has no address. */
static void fill_hosts_file(void)
{
	AUTO(close) int fd = open("/etc/hosts", O_WRONLY | O_CREAT | O_CLOEXEC, 0644);

	if (fd >= 0 && lseek(fd, 0, SEEK_END) == 0)
		dprintf(fd, "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n");
}

void boot_add_to_hosts_file(const char *name)
{
	static char hosts[16 * KIB];
	AUTO(free) char *line = xasprintf("127.0.1.1\t%s\n", name);
	AUTO(close) int fd =
		open("/etc/hosts", O_RDWR | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	off_t size = lseek(fd, 0, SEEK_END);
	ssize_t len = pread(fd, hosts, sizeof(hosts), MAX(size - (off_t)sizeof(hosts), 0));

	if (len > 0 && !memmem(hosts, (size_t)len, line, strlen(line)))
		dprintf(fd, "%s%s", hosts[len - 1] == '\n' ? "" : "\n", line);
}

void boot_list_host_name(void)
{
	static struct utsname listed;
	struct utsname now;

	if (uname(&now) < 0 || strcmp(now.nodename, listed.nodename) == 0)
		return;
	listed = now;
	boot_add_to_hosts_file(now.nodename);
}

static void make_usual_directories(void)
{
	umask(0);
	mkdir("/tmp", 01777);
	mkdir("/run/lock", 01777);
	umask(022);
	mkdir("/etc", 0755);
	mkdir("/mnt", 0755);
	mkdir("/workspace", 0755);
	mkdir("/home", 0755);
	mkdir("/root", 0700);
}

void boot_devices(void)
{
	mount_or_die("devtmpfs", "/dev", MS_NOSUID, "mode=755");
	load_modules();
	for (int tries = 0; tries < 5000 && access(ROOT_DISK, F_OK) < 0; tries++)
		usleep(2000);
}

void boot_from_disk(void)
{
	const struct rlimit open_files = { .rlim_cur = 65536, .rlim_max = 1048576 };
	bool was_clean = was_closed_cleanly();

	enter_root_disk();
	grow_root();
	mount_kernel_file_systems();

	/* A page fault reads this much. The default of 8 MiB only fills checkpoints. */
	set_kernel_value("/sys/block/vda/queue/read_ahead_kb", "256");
	if (!was_clean)
		incomplete_find();
	raise_loopback();
	make_usual_directories();
	fill_hosts_file();
	setrlimit(RLIMIT_NOFILE, &open_files);
}
