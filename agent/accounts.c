#include "agent/accounts.h"

#include <stdio.h>
#include <string.h>

#include "util/buf.h"

static FILE *users, *groups;

static bool start_reading(FILE **file, const char *path)
{
	return *file || (*file = fopen(path, "re"));
}

static void stop_reading(FILE **file)
{
	if (*file)
		fclose(*file);
	*file = NULL;
}

const struct passwd *accounts_next_user(void)
{
	const struct passwd *user = start_reading(&users, "/etc/passwd") ? fgetpwent(users) : NULL;

	if (!user)
		stop_reading(&users);
	return user;
}

const struct group *accounts_next_group(void)
{
	const struct group *group = start_reading(&groups, "/etc/group") ? fgetgrent(groups) : NULL;

	if (!group)
		stop_reading(&groups);
	return group;
}

static const struct passwd *find_user(const char *name, uid_t uid)
{
	const struct passwd *user;

	while ((user = accounts_next_user()))
		if (name ? strcmp(user->pw_name, name) == 0 : user->pw_uid == uid)
			break;
	stop_reading(&users);
	return user;
}

const struct passwd *accounts_user_named(const char *name)
{
	return find_user(name, 0);
}

static const struct group *find_group(const char *name)
{
	const struct group *group;

	while ((group = accounts_next_group()) && strcmp(group->gr_name, name) != 0)
		;
	stop_reading(&groups);
	return group;
}

bool accounts_has_group(const char *name)
{
	return find_group(name);
}

static bool read_id(const char *text, unsigned *id)
{
	unsigned long long number = strtoull(text, NULL, 10);

	*id = (unsigned)number;
	return *text && !text[strspn(text, "0123456789")] && number <= INT32_MAX;
}

static bool resolve_user(const char *name, struct passwd *user)
{
	const struct passwd *found = accounts_user_named(name);
	unsigned id = 0;

	if (!found && strcmp(name, "root") != 0 && !read_id(name, &id))
		return false;
	if (found || (found = find_user(NULL, id)))
		*user = *found;
	else if (id)
		*user = (struct passwd){
			.pw_name = "", .pw_uid = id, .pw_dir = "", .pw_shell = ""
		};
	else
		*user = (struct passwd){ .pw_name = "root", .pw_dir = "/root", .pw_shell = "" };
	if (!*user->pw_dir)
		user->pw_dir = "/";
	return true;
}

bool accounts_resolve(const char *who, struct passwd *user)
{
	const char *colon = strchr(who, ':');
	AUTO(free) char *name = xstrndup(who, strcspn(who, ":"));
	const struct group *group = colon ? find_group(colon + 1) : NULL;

	if (!resolve_user(name, user))
		return false;
	if (group)
		user->pw_gid = group->gr_gid;
	return !colon || group || read_id(colon + 1, &user->pw_gid);
}

static bool is_member(const struct group *group, const char *name)
{
	for (char *const *member = group->gr_mem; *member; member++)
		if (strcmp(*member, name) == 0)
			return true;
	return false;
}

bool accounts_join_groups(const struct passwd *user)
{
	AUTO(buf_release) struct buf ids = { 0 };

	buf_add(&ids, &user->pw_gid, sizeof(gid_t));
	for (const struct group *group; (group = accounts_next_group());)
		if (group->gr_gid != user->pw_gid && is_member(group, user->pw_name))
			buf_add(&ids, &group->gr_gid, sizeof(gid_t));
	return setgroups(ids.len / sizeof(gid_t), (const gid_t *)ids.data) == 0;
}
