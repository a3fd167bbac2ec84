#include "util/peer.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/socket.h>

#include "util/files.h"
#include "util/text.h"

#define LOOPBACK_INTERFACE 1
#define USUAL_OVERFLOW_UID 65534

DEFINE_AUTO(fclose, FILE *)

/* A socket that no process holds has no inode, and the kernel may call it root's. */
static bool is_held_open(unsigned long state, unsigned long inode)
{
	return inode &&
	       (state == TCP_ESTABLISHED || state == TCP_FIN_WAIT1 || state == TCP_FIN_WAIT2);
}

/* This also finds an IPv6 socket with a mapped address, or else a listener on the client's port. */
static bool ask_kernel(const struct sockaddr_in *client, const struct sockaddr_in *server,
		       struct inet_diag_msg *found)
{
	AUTO(close) int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	const struct {
		struct nlmsghdr head;
		struct inet_diag_req_v2 body;
	} request = {
		{ sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST },
		{ AF_INET, IPPROTO_TCP, .idiag_states = UINT32_MAX,
		  .id = { .idiag_sport = client->sin_port,
			  .idiag_dport = server->sin_port,
			  .idiag_src = { client->sin_addr.s_addr },
			  .idiag_dst = { server->sin_addr.s_addr },
			  .idiag_if = LOOPBACK_INTERFACE,
			  .idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE } } },
	};
	struct {
		struct nlmsghdr head;
		struct inet_diag_msg body;
	} reply;

	/* The kernel has answered by the time that send returns. */
	if (fd < 0 || send(fd, &request, sizeof(request), 0) < 0 ||
	    recv(fd, &reply, sizeof(reply), MSG_DONTWAIT) != sizeof(reply) ||
	    reply.head.nlmsg_type != SOCK_DIAG_BY_FAMILY)
		return false;
	*found = reply.body;
	return true;
}

static bool read_row(char *row, uid_t *user)
{
	enum {
		STATE = 3,
		UID = 7,
		INODE = 9,
		COLUMNS
	};
	const char *columns[COLUMNS];
	char *rest;

	for (size_t i = 0; i < COLUMNS; i++)
		if (!(columns[i] = strtok_r(i ? NULL : row, " ", &rest)))
			return false;
	*user = (uid_t)strtoul(columns[UID], NULL, 10);
	return is_held_open(strtoul(columns[STATE], NULL, 16), strtoul(columns[INODE], NULL, 10));
}

/* prefix is what the table prints before an IPv4 address. */
static bool search_table(const char *path, const char *prefix, const struct sockaddr_in *client,
			 const struct sockaddr_in *server, uid_t *user)
{
	AUTO(free) char *ends = xasprintf(": %s%08X:%04X %s%08X:%04X ", prefix,
					  client->sin_addr.s_addr, ntohs(client->sin_port), prefix,
					  server->sin_addr.s_addr, ntohs(server->sin_port));
	AUTO(fclose) FILE *table = fopen(path, "re");
	char row[512];

	if (!table)
		return false;
	while (fgets(row, sizeof(row), table))
		if (strstr(row, ends) && read_row(row, user))
			return true;
	errno = ENOENT;
	return false;
}

static bool find_user(const struct sockaddr_in *client, const struct sockaddr_in *server,
		      uid_t *user)
{
	struct inet_diag_msg found;

	if (ask_kernel(client, server, &found)) {
		*user = found.idiag_uid;
		errno = ENOENT;
		return is_held_open(found.idiag_state, found.idiag_inode);
	}

	/* Slower, for gVisor, a kernel without tcp_diag, or a service that may not use netlink. */
	AUTO(free) char *mapped = xasprintf("%016X%08X", 0, htonl(0xffff));

	return search_table("/proc/net/tcp", "", client, server, user) ||
	       (errno == ENOENT && search_table("/proc/net/tcp6", mapped, client, server, user));
}

/* In a user namespace, all the users that it does not map show as one and the same. */
static bool is_one_user(uid_t user)
{
	AUTO(buf_release) struct buf map = { 0 };
	AUTO(buf_release) struct buf overflow = { 0 };
	struct err err;

	if (!read_file("/proc/self/uid_map", 64 * KIB, &map, &err))
		return err.kind == ERR_NOT_FOUND;
	if (has_suffix(buf_str(&map), " 4294967295\n"))
		return true;
	if (!read_file("/proc/sys/kernel/overflowuid", KIB, &overflow, &err))
		return user != USUAL_OVERFLOW_UID;
	errno = EOVERFLOW;
	return user != strtoul(buf_str(&overflow), NULL, 10);
}

bool peer_find(const struct sockaddr_in *client, const struct sockaddr_in *server, uid_t *user)
{
	return find_user(client, server, user) && is_one_user(*user);
}
