#ifndef ESQ_AGENT_EXEC_BECOME_H
#define ESQ_AGENT_EXEC_BECOME_H

#include "util/strlist.h"

/*
 * Makes this process the user, given as for accounts_resolve, with their groups and its standard
 * descriptors. Adds to env, unless it is NULL, those of HOME, USER, LOGNAME and SHELL that it
 * lacks. False with errno set, to ENOENT if there is no such user or group.
 */
bool become_user(const char *who, struct strlist *env, bool go_home);

#endif
