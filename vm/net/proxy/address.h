/* IP addresses, and which of them a rule lets the proxy contact. */
#ifndef ESQ_VM_NET_PROXY_ADDRESS_H
#define ESQ_VM_NET_PROXY_ADDRESS_H

#include <netinet/in.h>
#include <sys/socket.h>

#include "util/text.h"

/* IPv4 is held in its mapped form, so that both spellings of an address are judged alike. */
struct address {
	uint8_t bytes[16];
};

struct cidr {
	struct address base;
	unsigned prefix; /* of the 128 bits */
};

/* Zero permits public addresses only. */
struct address_rule {
	bool allow_private; /* any unicast address but loopback, link-local and 0.0.0.0/8 */
	bool not_hosts_network; /* nor a public one on a network that the host is directly on */
	struct cidr *cidrs; /* if there are any, these and no others */
	size_t cidr_count;
};

#define ADDRESS_LIST_MAX 32

struct address_list {
	struct address items[ADDRESS_LIST_MAX];
	size_t count;
};

struct address_text {
	char text[48];
};

/* Dotted IPv4, or IPv6 with neither brackets nor a zone. */
bool address_parse(const char *text, struct address *out);
bool address_from_socket(const struct sockaddr *from, struct address *out);

union socket_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* Returns the length for bind or connect. */
socklen_t address_to_socket(const struct address *address, uint16_t port,
			    union socket_address *out);

bool address_is_v4(const struct address *address);
struct address_text address_format(const struct address *address);

bool cidr_parse(const char *text, struct cidr *out);

bool address_permitted(const struct address_rule *rule, const struct address *address);

/* Drops from the list what the rule does not permit. */
void address_filter(const struct address_rule *rule, struct address_list *list);

#endif
