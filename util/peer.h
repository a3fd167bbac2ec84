/* Which user of this machine is at the other end of a TCP connection. Any thread may call. */
#ifndef ESQ_UTIL_PEER_H
#define ESQ_UTIL_PEER_H

#include <netinet/in.h>
#include <sys/types.h>

#include "util/mem.h"

/*
 * For an accepted IPv4 socket. False, with errno set, if the system cannot tell: the client has
 * closed its socket, is on another machine, or has no id in this user namespace.
 */
bool peer_user(int socket, uid_t *user);

/* This process's user, or root, whom nothing could keep out. */
bool peer_is_own(uid_t user);

/* Each system's part: the user of the open socket that is connected from client to server. */
bool peer_find(const struct sockaddr_in *client, const struct sockaddr_in *server, uid_t *user);

#endif
