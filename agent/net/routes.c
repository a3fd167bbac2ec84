#include "agent/net/routes.h"

#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "agent/net/dns.h"
#include "util/buf.h"

#define LOOPBACK_INDEX 1

/* Not in the kernel's local table, or Docker would take the outside's ports for the guest's. */
#define TABLE 198
#define AFTER_ALL_OTHER_RULES 32768

static struct buf begin(uint16_t type, const void *body, size_t size)
{
	const struct nlmsghdr header = { .nlmsg_type = type,
					 .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE };
	struct buf message = { 0 };

	buf_add(&message, &header, sizeof(header));
	buf_add(&message, body, size);
	return message;
}

/* The value's first size bytes count, which suits the little-endian CPUs that guests have. */
static void add(struct buf *message, uint16_t type, uint32_t value, size_t size)
{
	buf_add(message, &(struct rtattr){ RTA_LENGTH(size), type }, sizeof(struct rtattr));
	buf_add(message, &value, sizeof(value));
}

static bool ask_kernel(const struct buf *message)
{
	AUTO(close) int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	struct {
		struct nlmsghdr header;
		struct nlmsgerr result;
	} answer;

	((struct nlmsghdr *)message->data)->nlmsg_len = (uint32_t)message->len;
	if (write(fd, message->data, message->len) < 0 || read(fd, &answer, sizeof(answer)) < 0)
		return false;
	errno = -answer.result.error;
	return !errno;
}

/* Without an address besides 127.0.0.1, glibc takes the machine for one that has no IPv4. */
static bool add_address(void)
{
	const struct ifaddrmsg body = { AF_INET, 32, .ifa_index = LOOPBACK_INDEX };
	AUTO(buf_release) struct buf message = begin(RTM_NEWADDR, &body, sizeof(body));

	add(&message, IFA_LOCAL, htonl(OWN_ADDRESS), 4);
	return ask_kernel(&message);
}

/* Network managers remove foreign routes and rules, except those marked as the kernel's. */
static bool add_route(void)
{
	const struct rtmsg body = { AF_INET, .rtm_table = TABLE, .rtm_protocol = RTPROT_KERNEL,
				    .rtm_scope = RT_SCOPE_HOST, .rtm_type = RTN_LOCAL };
	AUTO(buf_release) struct buf message = begin(RTM_NEWROUTE, &body, sizeof(body));

	add(&message, RTA_OIF, LOOPBACK_INDEX, 4);
	add(&message, RTA_PREFSRC, htonl(OWN_ADDRESS), 4);
	return ask_kernel(&message);
}

/* A port of 0 stands for all. */
static bool add_rule(uint8_t protocol, uint32_t port)
{
	const struct fib_rule_hdr body = { AF_INET, .table = TABLE, .action = FR_ACT_TO_TBL };
	AUTO(buf_release) struct buf message = begin(RTM_NEWRULE, &body, sizeof(body));

	add(&message, FRA_PRIORITY, AFTER_ALL_OTHER_RULES, 4);
	add(&message, FRA_PROTOCOL, RTPROT_KERNEL, 1);
	add(&message, FRA_IP_PROTO, protocol, 1);
	if (port)
		add(&message, FRA_DPORT_RANGE, port << 16 | port, 4);
	return ask_kernel(&message);
}

bool routes_add(void)
{
	return add_address() && add_route() && add_rule(IPPROTO_TCP, 0) &&
	       add_rule(IPPROTO_UDP, DNS_PORT);
}
