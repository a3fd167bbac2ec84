/* Moves what a COPY has brought to where it belongs, among what is there already. */
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "agent/accounts.h"
#include "agent/build/tasks.h"
#include "agent/build/work.h"
#include "agent/net/tasks.h"
#include "agent/trust/folders.h"
#include "mux/pack/modes.h"

#define ITEMS BUILD_INPUTS "/0"
#define OLD_LIB BUILD_INPUTS "/lib"
#define CAPABILITIES "security.capability"
#define MAX_OPEN 4096
#define STATUS_COVERED 3

/* With the proxy on, the guest has copies of these in memory, and would write them back. */
static const char *const covered[] = { RESOLVER_FILE, SYSTEM_STORE, LOCAL_CERTIFICATES };
static bool wrote_under_cover;

/* nftw hands no context on. */
static struct {
	bool has_owner;
	uid_t uid;
	gid_t gid;
	const char *mode;
} wanted;

/* With no group, a name brings its user's own, and a number the same number. */
static void read_owner(const char *owner)
{
	AUTO(free) char *name = xstrndup(owner, strcspn(owner, ":"));
	bool has_group = strlen(owner) > strlen(name) + 1;
	struct passwd user;

	if (!accounts_resolve(has_group ? owner : name, &user)) {
		fprintf(stderr, "the image lacks the user or the group in '%s'\n", owner);
		exit(1);
	}
	wanted.has_owner = true;
	wanted.uid = user.pw_uid;
	wanted.gid = has_group || name[strspn(name, "0123456789")] ? user.pw_gid : user.pw_uid;
}

/* A change of owner clears set-id bits and capabilities. */
static int give_attributes(const char *path, const struct stat *st, int kind, struct FTW *walk)
{
	unsigned mode = st->st_mode & 07777;
	char capabilities[64];

	(void)kind;
	(void)walk;
	if (wanted.has_owner) {
		ssize_t len = lgetxattr(path, CAPABILITIES, capabilities, sizeof(capabilities));

		work_check(lchown(path, wanted.uid, wanted.gid), "set the owner of", path);
		if (len > 0)
			lsetxattr(path, CAPABILITIES, capabilities, (size_t)len, 0);
	}
	if (*wanted.mode)
		mode_change(wanted.mode, S_ISDIR(st->st_mode), &mode);
	if (!S_ISLNK(st->st_mode) && (*wanted.mode || mode & 06000))
		work_check(chmod(path, mode), "set the mode of", path);
	return 0;
}

static void make_owned_dirs(const char *path)
{
	AUTO(strlist_release) struct strlist made = { 0 };

	work_make_dirs(path, &made);
	for (size_t i = 0; wanted.has_owner && i < made.count; i++)
		work_check(chown(made.items[i], wanted.uid, wanted.gid), "give away",
			   made.items[i]);
}

static bool is_directory(const char *path)
{
	struct stat st;

	return stat(path, &st) == 0 && S_ISDIR(st.st_mode);
}

static void merge_entries(const char *from, const char *to);

/* A link to a directory stays, and gets the files, as /bin does where it leads to /usr/bin. */
static void move(const char *from, const char *to)
{
	AUTO(free) char *dir = xstrndup(to, (size_t)(strrchr(to, '/') - to));
	AUTO(free) char *real = realpath(dir, NULL);
	struct stat new, old;

	work_check(lstat(from, &new), "read", from);
	for (size_t i = 0; i < ARRAY_SIZE(covered); i++)
		wrote_under_cover |= strncmp(to, covered[i], strlen(covered[i])) == 0 ||
				     (real && strncmp(real, covered[i], strlen(covered[i])) == 0);
	if (!S_ISDIR(new.st_mode) || !is_directory(to)) {
		work_check(rename(from, to), "write", to);
		return;
	}
	merge_entries(from, to);
	if (lstat(to, &old) < 0 || S_ISLNK(old.st_mode))
		return;
	work_check(chown(to, new.st_uid, new.st_gid), "set the owner of", to);
	work_check(chmod(to, new.st_mode & 07777), "set the mode of", to);
	utimensat(AT_FDCWD, to, (const struct timespec[]){ new.st_mtim, new.st_mtim }, 0);
}

static void merge_entries(const char *from, const char *to)
{
	AUTO(strlist_release) struct strlist names = { 0 };

	work_list(from, &names);
	for (size_t i = 0; i < names.count; i++) {
		AUTO(free) char *source = xasprintf("%s/%s", from, names.items[i]);
		AUTO(free) char *target = xasprintf("%s/%s", to, names.items[i]);

		move(source, target);
	}
}

/* Even an empty image has the kernel's modules in /lib, where a whole system may bring a link. */
static bool set_lib_aside(const char *tree)
{
	AUTO(free) char *lib = xasprintf("%s/lib", tree);
	struct stat new, old;

	return lstat(lib, &new) == 0 && S_ISLNK(new.st_mode) && lstat("/lib", &old) == 0 &&
	       S_ISDIR(old.st_mode) && rename("/lib", OLD_LIB) == 0;
}

static void place_tree(const char *tree, const char *path)
{
	bool has_old_lib = !*path && set_lib_aside(tree);

	make_owned_dirs(path);
	merge_entries(tree, path);
	if (has_old_lib)
		merge_entries(OLD_LIB, "/lib");
}

/* Returns whether the file became the path itself. */
static bool place_file(const char *file, const char *path)
{
	bool goes_inside = !*path || is_directory(path);
	AUTO(free) char *named = xasprintf("%s%s", path, goes_inside ? strrchr(file, '/') : "");
	AUTO(free) char *parent = xstrndup(named, (size_t)(strrchr(named, '/') - named));
	AUTO(free) char *real = realpath(named, NULL);

	make_owned_dirs(parent);
	move(file, real ? real : named);
	return !goes_inside;
}

static int by_number(const void *a, const void *b)
{
	return strverscmp(*(char *const *)a, *(char *const *)b);
}

static void place_items(const char *path)
{
	AUTO(strlist_release) struct strlist numbers = { 0 };
	bool is_taken = false, is_tree;

	work_list(ITEMS, &numbers);
	if (!numbers.count)
		return;
	if (wanted.has_owner || *wanted.mode)
		work_check(nftw(ITEMS, give_attributes, MAX_OPEN, FTW_PHYS), "list", ITEMS);
	qsort(numbers.items, numbers.count, sizeof(*numbers.items), by_number);
	for (size_t i = 0; i < numbers.count; i++) {
		AUTO(free) char *dir = xasprintf(ITEMS "/%s", numbers.items[i]);
		AUTO(free) char *item = work_find_item(dir, &is_tree);

		if (item && is_taken) {
			fputs("with several sources, the destination must end with /\n", stderr);
			exit(1);
		}
		if (item && is_tree)
			place_tree(item, path);
		else if (item)
			is_taken = place_file(item, path);
	}
}

static bool uncover(void)
{
	bool any = false;

	for (size_t i = 0; i < ARRAY_SIZE(covered); i++)
		any |= umount2(covered[i], MNT_DETACH | UMOUNT_NOFOLLOW) == 0;
	return any;
}

static _Noreturn void place(char *path, const char *owner)
{
	char *last = strchr(path, '\0') - 1;

	/* No rename can replace a file that is mounted on, however it is reached. */
	work_own_mounts();

	bool was_covered = uncover();

	work_enter_disk();
	if (*owner)
		read_owner(owner);
	if (*last == '/') {
		*last = '\0';
		make_owned_dirs(path);
	}
	if (is_directory(ITEMS))
		place_items(path);
	work_end_step();
	exit(was_covered && wrote_under_cover ? STATUS_COVERED : 0);
}

int build_place_task(int argc, char **argv)
{
	int status = 0;

	if (argc != 4 || *argv[1] != '/')
		return 1;
	wanted.mode = argv[3];

	pid_t child = fork();

	if (child == 0)
		place(argv[1], argv[2]);
	work_check(child < 0 ? -1 : waitpid(child, &status, 0), "write", argv[1]);
	if (!WIFEXITED(status) || WEXITSTATUS(status) != STATUS_COVERED)
		return status != 0;
	uncover();
	puts("offline");
	return 0;
}
