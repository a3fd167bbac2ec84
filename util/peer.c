#include "util/peer.h"

#include <sys/socket.h>

static bool get_client(int socket, struct sockaddr_in *client)
{
	return getpeername(socket, (struct sockaddr *)client, &(socklen_t){ sizeof(*client) }) == 0;
}

bool peer_user(int socket, uid_t *user)
{
	struct sockaddr_in client = { 0 }, server = { 0 };

	if (!get_client(socket, &client) ||
	    getsockname(socket, (struct sockaddr *)&server, &(socklen_t){ sizeof(server) }) < 0)
		return false;
	if (client.sin_family != AF_INET) {
		errno = EAFNOSUPPORT;
		return false;
	}

	/* Had the connection been reset meanwhile, its port could be someone else's by now. */
	return peer_find(&client, &server, user) && get_client(socket, &client);
}

bool peer_is_own(uid_t user)
{
	return user == geteuid() || user == 0;
}
