#include "agent/tasks/users.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "agent/accounts.h"
#include "mux/protocol.h"
#include "mux/record.h"

#define FIRST_ID 1000
#define LAST_ID 59999
#define OPEN_DIRECTORIES 32

DEFINE_AUTO(fclose, FILE *)

static bool is_ordinary(unsigned id)
{
	return id >= FIRST_ID && id <= LAST_ID;
}

static int refuse(const char *why)
{
	fprintf(stderr, "%s\n", why);
	return 1;
}

static bool fail(const char *what)
{
	perror(what);
	return false;
}

/* Until this process ends. */
static void lock_accounts(void)
{
	flock(open("/etc", O_RDONLY | O_DIRECTORY | O_CLOEXEC), LOCK_EX);
}

/* A group's line ends with its members. */
static void write_without_member(FILE *out, char *line, const char *name)
{
	char *members = strrchr(line, ':');
	const char *comma = "";

	members = members ? members + 1 : strchr(line, '\0');
	fwrite(line, 1, (size_t)(members - line), out);
	for (const char *member; (member = strsep(&members, ","));) {
		if (strcmp(member, name) != 0) {
			fprintf(out, "%s%s", comma, member);
			comma = ",";
		}
	}
}

static void copy_others(FILE *in, FILE *out, const char *name, bool has_members)
{
	AUTO(free) char *line = NULL;
	size_t room = 0, len = strlen(name);

	while (getline(&line, &room, in) > 0) {
		line[strcspn(line, "\n")] = '\0';
		if (strncmp(line, name, len) == 0 && line[len] == ':')
			continue;
		if (has_members)
			write_without_member(out, line, name);
		else
			fputs(line, out);
		fputc('\n', out);
	}
}

enum account_file {
	HAS_MEMBERS = 1,
	MAY_BE_MISSING = 2,
};

/* Takes the name out of the file, and adds a line for it unless fields is NULL. */
static bool edit(const char *path, unsigned kind, const char *name, const char *fields)
{
	AUTO(fclose) FILE *in = fopen(path, "r");
	struct stat old = { .st_mode = 0644 };

	if (in ? fstat(fileno(in), &old) < 0 : errno != ENOENT)
		return fail(path);
	if (!in && (kind & MAY_BE_MISSING))
		return true;

	AUTO(free) char *temporary = xasprintf("%s+", path);
	int fd = open(temporary, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	AUTO(fclose) FILE *out = fd < 0 ? NULL : fdopen(fd, "w");

	if (!out)
		return fail(temporary);
	if (in)
		copy_others(in, out, name, kind & HAS_MEMBERS);
	if (fields)
		fprintf(out, "%s:%s\n", name, fields);
	if ((in && ferror(in)) || fflush(out) != 0 || ferror(out) ||
	    fchown(fd, old.st_uid, old.st_gid) < 0 || fchmod(fd, old.st_mode & 0777) < 0 ||
	    fsync(fd) < 0 || rename(temporary, path) < 0)
		return fail(path);
	return true;
}

/* A home may be a host mount, or hold one. Neither is ever changed. */
static bool is_own_directory(const char *path)
{
	struct stat root, st;

	return stat("/", &root) == 0 && lstat(path, &st) == 0 && S_ISDIR(st.st_mode) &&
	       st.st_dev == root.st_dev;
}

static unsigned new_owner;

static int give_entry(const char *path, const struct stat *st, int type, struct FTW *place)
{
	(void)st;
	(void)type;
	(void)place;
	return lchown(path, new_owner, new_owner);
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *place)
{
	(void)st;
	(void)type;
	(void)place;
	return remove(path) < 0 && errno != ENOTEMPTY && errno != EBUSY ? -1 : 0;
}

/* One that is there already, such as a kept one, becomes the user's. */
static bool make_home(const char *home, unsigned id)
{
	if (mkdir(home, 0700) < 0 && errno != EEXIST)
		return fail(home);
	new_owner = id;
	return !is_own_directory(home) ||
	       (nftw(home, give_entry, OPEN_DIRECTORIES, FTW_PHYS | FTW_MOUNT) == 0 &&
		chmod(home, 0700) == 0) ||
	       fail(home);
}

/* A kept home goes to root, since the next user may get the same id. */
static bool give_up_home(const char *home, bool keep)
{
	if (!is_own_directory(home))
		return true;
	if (chown(home, 0, 0) < 0 || chmod(home, 0700) < 0)
		return fail(home);
	return keep ||
	       nftw(home, remove_entry, OPEN_DIRECTORIES, FTW_PHYS | FTW_MOUNT | FTW_DEPTH) == 0 ||
	       fail(home);
}

static unsigned next_id(void)
{
	unsigned id = FIRST_ID;

	for (const struct passwd *user; (user = accounts_next_user());)
		if (is_ordinary(user->pw_uid))
			id = MAX(id, user->pw_uid + 1);
	for (const struct group *group; (group = accounts_next_group());)
		if (is_ordinary(group->gr_gid))
			id = MAX(id, group->gr_gid + 1);
	return id;
}

int user_add_task(int argc, char **argv)
{
	const char *name = argv[argc - 1];

	lock_accounts();
	if (accounts_user_named(name) || accounts_has_group(name))
		return refuse("the guest has a user or a group of that name");

	unsigned id = next_id();
	AUTO(free) char *home = xasprintf("/home/%s", name);
	AUTO(free) char *group = xasprintf("x:%u:", id);
	AUTO(free) char *user = xasprintf("x:%u:%u::%s:%s", id, id, home,
					  access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh");

	if (!is_ordinary(id))
		return refuse("no user id is left");
	return !(make_home(home, id) && edit("/etc/shadow", MAY_BE_MISSING, name, "!:::::::") &&
		 edit("/etc/gshadow", MAY_BE_MISSING | HAS_MEMBERS, name, "!::") &&
		 edit("/etc/passwd", 0, name, user) &&
		 edit("/etc/group", HAS_MEMBERS, name, group));
}

static void kill_processes(uid_t uid)
{
	pid_t pid = fork();

	if (pid == 0)
		_exit(setuid(uid) < 0 || kill(-1, SIGKILL) < 0);
	if (pid > 0)
		waitpid(pid, NULL, 0);
}

int user_remove_task(int argc, char **argv)
{
	const char *name = argv[1];

	lock_accounts();

	const struct passwd *user = accounts_user_named(name);

	if (!user || !is_ordinary(user->pw_uid))
		return refuse("the guest has no such user");

	AUTO(free) char *home = xasprintf("/home/%s", name);

	/* The account goes first, so that nothing new can start as it. */
	if (!edit("/etc/passwd", 0, name, NULL))
		return 1;
	kill_processes(user->pw_uid);
	return !(edit("/etc/group", HAS_MEMBERS, name, NULL) &&
		 edit("/etc/shadow", MAY_BE_MISSING, name, NULL) &&
		 edit("/etc/gshadow", MAY_BE_MISSING | HAS_MEMBERS, name, NULL) &&
		 (strcmp(user->pw_dir, home) != 0 || give_up_home(home, argc > 2)));
}

static bool write_user(const struct passwd *user)
{
	AUTO(buf_release) struct buf out = { 0 };
	size_t start = record_begin(&out, RECORD_USER);

	record_add_string(&out, TAG_USER, user->pw_name);
	record_add_number(&out, TAG_UID, user->pw_uid);
	record_add_number(&out, TAG_GID, user->pw_gid);
	record_add_string(&out, TAG_HOME, user->pw_dir);
	record_add_string(&out, TAG_SHELL, user->pw_shell);
	record_end(&out, start);
	return fwrite(out.data, 1, out.len, stdout) == out.len;
}

int user_list_task(int argc, char **argv)
{
	(void)argc;
	(void)argv;
	for (const struct passwd *user; (user = accounts_next_user());)
		if (is_ordinary(user->pw_uid) && !write_user(user))
			return 1;
	return 0;
}

int user_find_task(int argc, char **argv)
{
	struct passwd user;

	return accounts_resolve(argv[argc - 1], &user) && !write_user(&user);
}
