#include "agent/net/outside.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <linux/rtnetlink.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "agent/net/dns.h"
#include "agent/net/routes.h"
#include "agent/net/steering.h"
#include "agent/net/tasks.h"
#include "agent/small_files.h"
#include "mux/guest_network.h"

#define RESOLVER_IN_MEMORY "/run/esq/resolv.conf"

static int listener = -1, queries = -1, replies = -1, address_news = -1;
static size_t queries_slot, address_news_slot;
static bool served;

static bool turn_on(int fd, int level, int option)
{
	return setsockopt(fd, level, option, &(int){ 1 }, sizeof(int)) == 0;
}

/* The proxy's port is taken already, so this costs the guest's servers no other. */
static bool open_at_proxy_port(int *fd, int type)
{
	const struct sockaddr_in own = { AF_INET, htons(GUEST_PROXY_PORT), { htonl(OWN_ADDRESS) } };

	*fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	return turn_on(*fd, IPPROTO_IP, IP_TRANSPARENT) &&
	       bind(*fd, (const struct sockaddr *)&own, sizeof(own)) == 0;
}

static bool open_sockets(void)
{
	const struct sockaddr_nl news = { AF_NETLINK, .nl_groups = RTMGRP_IPV4_IFADDR };

	/* A reply comes from port 53 of whichever address was asked, where nothing is bound. */
	replies = socket(AF_INET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, IPPROTO_RAW);
	address_news = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);
	return replies >= 0 &&
	       bind(address_news, (const struct sockaddr *)&news, sizeof(news)) == 0 &&
	       open_at_proxy_port(&listener, SOCK_STREAM) &&
	       turn_on(listener, IPPROTO_TCP, TCP_NODELAY) && listen(listener, 4096) == 0 &&
	       open_at_proxy_port(&queries, SOCK_DGRAM) &&
	       turn_on(queries, IPPROTO_IP, IP_RECVORIGDSTADDR);
}

/* A mount, so that the image keeps its own file. Unlike mount(), this covers a symlink too. */
static bool name_resolver(void)
{
	AUTO(buf_release) struct buf text = { 0 };

	buf_add_str(&text, "nameserver " RESOLVER_ADDRESS_TEXT "\n");
	mknod(RESOLVER_FILE, S_IFREG | 0644, 0);
	if (!replace_file(RESOLVER_IN_MEMORY, &text, 0644))
		return false;

	AUTO(close) int file = (int)syscall(SYS_open_tree, AT_FDCWD, RESOLVER_IN_MEMORY,
					    OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

	return syscall(SYS_move_mount, file, "", AT_FDCWD, RESOLVER_FILE,
		       MOVE_MOUNT_F_EMPTY_PATH) == 0;
}

int outside_begin_epoch(bool is_served)
{
	static int result = -1;

	served = is_served;
	if (served && result < 0) {
		bool works = open_sockets() && steering_start(listener, queries) && routes_add() &&
			     name_resolver();

		result = works ? 0 : errno;
		if (!works)
			close_fd(&listener);
	}
	return served ? result : 0;
}

bool outside_is_served(void)
{
	return served;
}

int outside_listener(void)
{
	return listener;
}

void outside_add_destination(int connection, struct buf *out)
{
	struct sockaddr_in meant = { 0 };

	getsockname(connection, (struct sockaddr *)&meant, &(socklen_t){ sizeof(meant) });

	const char *name = dns_name_of(ntohl(meant.sin_addr.s_addr));

	buf_printf(out, "%c%s:%u\n", DIRECT_MARK, name ? name : inet_ntoa(meant.sin_addr),
		   ntohs(meant.sin_port));
}

static void answer_query(void)
{
	uint8_t query[DNS_REPLY_MAX];
	struct sockaddr_in client, asked;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(asked))];
	struct msghdr message = { .msg_name = &client,
				  .msg_namelen = sizeof(client),
				  .msg_iov = &(struct iovec){ query, sizeof(query) },
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };
	ssize_t len = recvmsg(queries, &message, 0);
	struct {
		struct iphdr ip;
		struct udphdr udp;
		uint8_t dns[DNS_REPLY_MAX];
	} reply;
	size_t size = len > 0 ? dns_answer(query, (size_t)len, reply.dns) : 0;

	if (!size || !message.msg_controllen)
		return;
	memcpy(&asked, CMSG_DATA((struct cmsghdr *)control), sizeof(asked));
	size += sizeof(reply.udp);
	reply.ip = (struct iphdr){ .version = IPVERSION,
				   .ihl = sizeof(reply.ip) / 4,
				   .ttl = IPDEFTTL,
				   .protocol = IPPROTO_UDP,
				   .saddr = asked.sin_addr.s_addr,
				   .daddr = client.sin_addr.s_addr };
	reply.udp = (struct udphdr){ .source = asked.sin_port,
				     .dest = client.sin_port,
				     .len = htons((uint16_t)size) };
	sendto(replies, &reply, sizeof(reply.ip) + size, 0, (const struct sockaddr *)&client,
	       sizeof(client));
}

void outside_watch(struct pollset *set)
{
	queries_slot = pollset_add(set, queries, POLLIN);
	address_news_slot = pollset_add(set, address_news, POLLIN);
}

void outside_run(const struct pollset *set)
{
	if (pollset_events(set, address_news_slot)) {
		(void)!read(address_news, &(char){ 0 }, 1);
		steering_list_own_addresses();
	}
	if (pollset_events(set, queries_slot))
		answer_query();
}
