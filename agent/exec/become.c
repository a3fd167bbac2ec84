#include "agent/exec/become.h"

#include <string.h>
#include <sys/stat.h>

#include "agent/accounts.h"

/* Otherwise the user could not open /dev/stdout, or their terminal by its name. */
static bool give_stdio(const struct passwd *user)
{
	struct stat st;

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fstat(fd, &st) == 0 && (S_ISFIFO(st.st_mode) || isatty(fd)) &&
		    fchown(fd, user->pw_uid, (gid_t)-1) < 0)
			return false;
	return true;
}

static void set_default(struct strlist *env, const char *name, const char *value)
{
	if (env && *value && !strlist_get_env(env, name))
		strlist_printf(env, "%s=%s", name, value);
}

bool become_user(const char *who, struct strlist *env, bool go_home)
{
	struct passwd user;

	if (!accounts_resolve(who, &user)) {
		errno = ENOENT;
		return false;
	}

	/* As in Docker, a group that is given is the only one. */
	if (!(strchr(who, ':') ? setgroups(1, &user.pw_gid) == 0 : accounts_join_groups(&user)) ||
	    !give_stdio(&user) || setgid(user.pw_gid) < 0 || setuid(user.pw_uid) < 0)
		return false;
	set_default(env, "HOME", user.pw_dir);
	set_default(env, "USER", user.pw_name);
	set_default(env, "LOGNAME", user.pw_name);
	set_default(env, "SHELL", user.pw_shell);
	return !go_home || chdir(user.pw_dir) == 0 || chdir("/") == 0;
}
