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

const struct passwd *accounts_user_with_id(uid_t uid)
{
	return find_user(NULL, uid);
}

bool accounts_has_group(const char *name)
{
	const struct group *group;

	while ((group = accounts_next_group()) && strcmp(group->gr_name, name) != 0)
		;
	stop_reading(&groups);
	return group;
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
