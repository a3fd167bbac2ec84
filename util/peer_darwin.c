#include "util/peer.h"

#include <libproc.h>
#include <stddef.h>
#include <string.h>
#include <sys/sysctl.h>

#define SOCKET_TABLE "net.inet.tcp.pcblist_n"

/* No public header has that table's records. These are the starts of xinpcb_n and xsocket_n. */
enum {
	RECORD_SOCKET = 0x01,
	RECORD_CONNECTION = 0x10
};

struct record_head {
	uint32_t len, kind;
};

struct connection_record {
	struct record_head head;
	uint64_t id;
	uint16_t remote_port, local_port;
	char unused[24];
	uint8_t versions;
	struct in4in6_addr remote, local;
};

struct __attribute__((packed)) socket_record {
	struct record_head head;
	char unused[20];
	uint64_t connection_id;
	char more_unused[28];
	uid_t user;
};

_Static_assert(offsetof(struct connection_record, remote) == 48, "as in xinpcb_n");
_Static_assert(offsetof(struct socket_record, user) == 64, "as in xsocket_n");

static bool is_end(const struct sockaddr_in *end, struct in4in6_addr address, int port)
{
	return address.i46a_addr4.s_addr == end->sin_addr.s_addr && (uint16_t)port == end->sin_port;
}

static bool search_table(const struct sockaddr_in *client, const struct sockaddr_in *server,
			 uid_t *user)
{
	size_t size = 0;

	if (sysctlbyname(SOCKET_TABLE, NULL, &size, NULL, 0) < 0)
		return false;
	size += 64 * KIB; /* for the sockets that are opened meanwhile */

	AUTO(free) char *table = xmalloc(size);
	uint64_t wanted = 0;

	if (sysctlbyname(SOCKET_TABLE, table, &size, NULL, 0) < 0)
		return false;
	for (size_t at = 0; at + sizeof(struct connection_record) <= size;) {
		union {
			struct record_head head;
			struct connection_record connection;
			struct socket_record socket;
		} record;
		const struct connection_record *connection = &record.connection;

		memcpy(&record, table + at, sizeof(record));
		if (record.head.len < sizeof(record.head))
			return false;
		if (record.head.kind == RECORD_CONNECTION && (connection->versions & INI_IPV4) &&
		    is_end(client, connection->local, connection->local_port) &&
		    is_end(server, connection->remote, connection->remote_port))
			wanted = connection->id;

		/* A connection that has lost its socket is followed by a record of zeros. */
		if (record.head.kind == RECORD_SOCKET && wanted &&
		    record.socket.connection_id == wanted) {
			*user = record.socket.user;
			return true;
		}
		at += ((size_t)record.head.len + 7) / 8 * 8;
	}
	return false;
}

static bool holds_socket(pid_t pid, const struct sockaddr_in *client,
			 const struct sockaddr_in *server)
{
	int size = proc_pidinfo(pid, PROC_PIDLISTFDS, 0, NULL, 0);

	if (size <= 0)
		return false;

	AUTO(free) struct proc_fdinfo *fds = xmalloc((size_t)size);

	size = proc_pidinfo(pid, PROC_PIDLISTFDS, 0, fds, size);
	for (int i = 0; i < size / (int)sizeof(*fds); i++) {
		struct socket_fdinfo info;
		const struct in_sockinfo *ends = &info.psi.soi_proto.pri_tcp.tcpsi_ini;

		if (fds[i].proc_fdtype == PROX_FDTYPE_SOCKET &&
		    proc_pidfdinfo(pid, fds[i].proc_fd, PROC_PIDFDSOCKETINFO, &info,
				   sizeof(info)) == sizeof(info) &&
		    info.psi.soi_kind == SOCKINFO_TCP && (ends->insi_vflag & INI_IPV4) &&
		    is_end(client, ends->insi_laddr.ina_46, ends->insi_lport) &&
		    is_end(server, ends->insi_faddr.ina_46, ends->insi_fport))
			return true;
	}
	return false;
}

/* Newer systems may leave other processes out of the table, but still show a user their own. */
static bool is_own_socket(const struct sockaddr_in *client, const struct sockaddr_in *server)
{
	int size = proc_listpids(PROC_UID_ONLY, geteuid(), NULL, 0);

	if (size <= 0)
		return false;

	AUTO(free) pid_t *pids = xmalloc((size_t)size);

	size = proc_listpids(PROC_UID_ONLY, geteuid(), pids, size);
	for (int i = 0; i < size / (int)sizeof(*pids); i++)
		if (holds_socket(pids[i], client, server))
			return true;
	errno = ENOENT;
	return false;
}

bool peer_find(const struct sockaddr_in *client, const struct sockaddr_in *server, uid_t *user)
{
	*user = geteuid();
	return search_table(client, server, user) || is_own_socket(client, server);
}
