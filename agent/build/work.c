#include "agent/build/work.h"

#include <fcntl.h>
#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>

#include "agent/build/tasks.h"
#include "agent/tasks/unpack.h"

#define MAX_OPEN 4096 /* directories at once: more than a path can have */

/* Each boot makes it, and a step's mkdir would trip over it. The mark says that a step made it. */
#define WORKSPACE "/workspace"
#define WORKSPACE_MARK BUILD_DIR "/has-workspace"

void work_check(long result, const char *action, const char *path)
{
	if (result >= 0)
		return;
	fprintf(stderr, "cannot %s %s: %s\n", action, path, strerror(errno));
	exit(1);
}

void work_own_mounts(void)
{
	work_check(unshare(CLONE_NEWNS), "unshare", "the mounts");
	work_check(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "unshare", "the mounts");
}

void work_enter_disk(void)
{
	work_own_mounts();
	work_check(mount("/", "/proc", NULL, MS_BIND, NULL), "bind", "the disk");
	work_check(chroot("/proc") < 0 ? -1 : chdir("/"), "enter", "the disk");
}

void work_make_dirs(const char *path, struct strlist *made)
{
	for (const char *end = path; *end;) {
		end += 1 + strcspn(end + 1, "/");

		AUTO(free) char *dir = xstrndup(path, (size_t)(end - path));
		struct stat st;

		if (stat(dir, &st) == 0 && S_ISDIR(st.st_mode))
			continue;
		work_check(mkdir(dir, 0755), "make the directory", dir);
		if (made)
			strlist_add(made, dir);
	}
}

void work_list(const char *dir, struct strlist *names)
{
	AUTO(close) int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	work_check(fd >= 0 && source_list(fd, names) ? 0 : -1, "list", dir);
}

char *work_find_item(const char *dir, bool *is_tree)
{
	AUTO(free) char *tree = xasprintf("%s/" PACKED_TREE, dir);
	AUTO(free) char *holder = xasprintf("%s/" PACKED_FILE, dir);
	AUTO(strlist_release) struct strlist names = { 0 };

	*is_tree = access(tree, F_OK) == 0;
	if (*is_tree)
		return take_ptr(&tree);
	if (access(holder, F_OK) == 0)
		work_list(holder, &names);
	return names.count ? xasprintf("%s/%s", holder, names.items[0]) : NULL;
}

static int remove_entry(const char *path, const struct stat *st, int kind, struct FTW *walk)
{
	(void)st;
	(void)kind;
	(void)walk;
	work_check(remove(path), "remove", path);
	return 0;
}

static void remove_all(const char *path)
{
	if (access(path, F_OK) == 0)
		work_check(nftw(path, remove_entry, MAX_OPEN, FTW_DEPTH | FTW_PHYS), "remove",
			   path);
}

void work_end_step(void)
{
	remove_all(BUILD_INPUTS);
	remove_all(BUILD_SECRETS);
	if (access(WORKSPACE, F_OK) == 0)
		mkdir(WORKSPACE_MARK, 0755);
	else
		rmdir(WORKSPACE_MARK);
}

int build_begin_task(int argc, char **argv)
{
	struct stat st;

	(void)argc;
	(void)argv;
	work_make_dirs(BUILD_DIR, NULL);
	if (access(WORKSPACE_MARK, F_OK) < 0 && lstat(WORKSPACE, &st) == 0 && st.st_uid == 0)
		rmdir(WORKSPACE);
	return 0;
}

int build_end_task(int argc, char **argv)
{
	(void)argc;
	(void)argv;
	remove_all(BUILD_DIR);
	return 0;
}

int build_receive_task(int argc, char **argv)
{
	if (argc == 2)
		work_make_dirs(argv[1], NULL);
	if (argc < 2)
		return 1;
	unpack_from_stdin(argv[1], argv[2]);
	return 0;
}
