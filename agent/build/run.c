/* A RUN. Its mounts and its processes end with it, so the disk is all that a later step can see. */
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "agent/build/tasks.h"
#include "agent/build/work.h"
#include "agent/exec/become.h"

#define DISK_VIEW BUILD_INPUTS "/disk"
#define CACHES BUILD_DIR "/caches"

struct mounted {
	struct strlist targets;
	struct strlist made; /* files and directories that are there only to be mounted on */
};

static void make_target(struct mounted *mounted, const char *target, bool is_directory)
{
	AUTO(free) char *parent = xstrndup(target, (size_t)(strrchr(target, '/') - target));

	work_make_dirs(is_directory ? target : parent, &mounted->made);
	if (!is_directory && mknod(target, S_IFREG | 0644, 0) == 0)
		strlist_add(&mounted->made, target);
	strlist_add(&mounted->targets, target);
}

static void bind_path(struct mounted *mounted, const char *source, const char *target)
{
	struct stat st;

	make_target(mounted, target, stat(source, &st) == 0 && S_ISDIR(st.st_mode));
	work_check(mount(source, target, NULL, MS_BIND | MS_REC, NULL), "mount", target);
}

/* A step may leave files in /run for the next, so it gets the disk's, with the agent's on top. */
static void uncover_run(struct mounted *mounted)
{
	AUTO(close) int in_memory = open("/run", O_RDONLY | O_CLOEXEC);
	AUTO(strlist_release) struct strlist names = { 0 };

	work_list("/run", &names);
	work_make_dirs(DISK_VIEW, NULL);
	work_check(mount("/", DISK_VIEW, NULL, MS_BIND, NULL), "bind", "the disk");
	work_check(mount(DISK_VIEW "/run", "/run", NULL, MS_BIND, NULL), "mount", "/run");
	work_check(umount(DISK_VIEW), "unbind", "the disk");
	if (mkdir("/run/lock", 0755) == 0)
		chmod("/run/lock", 01777);
	strlist_remove_text(&names, "lock");
	for (size_t i = 0; i < names.count; i++) {
		AUTO(free) char *source =
			xasprintf("/proc/self/fd/%d/%s", in_memory, names.items[i]);
		AUTO(free) char *target = xasprintf("/run/%s", names.items[i]);

		bind_path(mounted, source, target);
	}
}

static void mount_input(struct mounted *mounted, const char *target, const char *input,
			const char *options)
{
	AUTO(free) char *dir = xasprintf("%s/0", input);
	AUTO(free) char *item = work_find_item(dir, &(bool){ false });

	if (!item) {
		fprintf(stderr, "there is nothing to mount at %s\n", target);
		exit(1);
	}
	bind_path(mounted, item, target);
	if (strcmp(options, "ro") == 0)
		work_check(mount(NULL, target, NULL, MS_BIND | MS_REMOUNT | MS_RDONLY, NULL),
			   "protect", target);
}

static void mount_cache(struct mounted *mounted, const char *target, const char *name,
			char *options)
{
	AUTO(free) char *dir = xasprintf(CACHES "/%s", name);
	uid_t uid = (uid_t)strtoul(options, &options, 10);
	gid_t gid = (gid_t)strtoul(options + 1, &options, 10);

	work_make_dirs(dir, NULL);
	work_check(chown(dir, uid, gid), "set the owner of", target);
	work_check(chmod(dir, (mode_t)strtoul(options + 1, NULL, 8)), "set the mode of", target);
	bind_path(mounted, dir, target);
}

static void add_mount(struct mounted *mounted, char **words)
{
	const char *kind = words[0], *target = words[1];

	if (strcmp(kind, "bind") == 0) {
		mount_input(mounted, target, words[2], words[3]);
	} else if (strcmp(kind, "cache") == 0) {
		mount_cache(mounted, target, words[2], words[3]);
	} else {
		make_target(mounted, target, true);
		work_check(mount("tmpfs", target, "tmpfs", 0, words[3]), "mount", target);
	}
}

/*
 * A directory that the step has put something in stays. One that was made inside a mount goes
 * while that is still there, so each is tried after every unmount.
 */
static void remove_mounts(struct mounted *mounted)
{
	for (size_t i = mounted->targets.count; i--;) {
		umount2(mounted->targets.items[i], MNT_DETACH);
		for (size_t j = mounted->made.count; j--;)
			if (remove(mounted->made.items[j]) == 0)
				strlist_remove(&mounted->made, j);
	}
	strlist_release(&mounted->targets);
	strlist_release(&mounted->made);
}

static void leave_network(void)
{
	work_check(unshare(CLONE_NEWNET), "leave", "the network");

	AUTO(close) int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK };

	work_check(ioctl(fd, SIOCSIFFLAGS, &request), "bring up", "the loopback interface");
}

static _Noreturn void run_program(const char *user, const char *cwd, char **argv)
{
	struct strlist env = { 0 };

	work_check(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL), "mount",
		   "/proc");
	work_check(chdir(cwd), "enter", cwd);
	strlist_add_all(&env, (const char *const *)environ);
	if (!become_user(*user ? user : "root", &env, false)) {
		fprintf(stderr, "the image lacks the user or the group in '%s'\n", user);
		exit(1);
	}
	environ = env.items;
	execvp(argv[0], argv);
	fprintf(stderr, "cannot run %s: %s\n", argv[0], strerror(errno));
	exit(127);
}

int build_run_task(int argc, char **argv)
{
	struct mounted mounted = { 0 };
	int at = 4, status = 0;

	if (argc < 6)
		return 1;
	work_own_mounts();
	uncover_run(&mounted);
	work_make_dirs(argv[2], NULL);
	for (; at + 5 < argc && strcmp(argv[at], "--") != 0; at += 4)
		add_mount(&mounted, argv + at);
	if (strcmp(argv[3], "none") == 0)
		leave_network();
	work_check(unshare(CLONE_NEWPID), "unshare", "the processes");

	pid_t child = fork();

	if (child == 0)
		run_program(argv[1], argv[2], argv + at + 1);
	work_check(child < 0 ? -1 : waitpid(child, &status, 0), "run", argv[at + 1]);
	remove_mounts(&mounted);
	work_end_step();
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
