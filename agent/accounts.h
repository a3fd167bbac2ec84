/*
 * The guest's users and groups, from its files alone. glibc's getpwnam would load the guest's own
 * libraries, which a static program cannot use. A result lasts until the next call.
 */
#ifndef ESQ_AGENT_ACCOUNTS_H
#define ESQ_AGENT_ACCOUNTS_H

#include <grp.h>
#include <pwd.h>
#include <stdbool.h>

/* Each entry in turn, and then NULL, after which they start again. */
const struct passwd *accounts_next_user(void);
const struct group *accounts_next_group(void);

const struct passwd *accounts_user_named(const char *name);
bool accounts_has_group(const char *name);

/*
 * Takes USER or USER:GROUP, each a name or an id. As in Docker, an id needs no entry: its name and
 * shell are then empty, its group is 0 and its home is /. Root needs none either.
 */
bool accounts_resolve(const char *who, struct passwd *user);

/* Gives this process the user's groups, as initgroups does. */
bool accounts_join_groups(const struct passwd *user);

#endif
