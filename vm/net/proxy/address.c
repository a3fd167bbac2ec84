#include "vm/net/proxy/address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>

#define V4_OFFSET 12
#define V4_PREFIX 96
#define V4(a, b, c, bits) \
	{ \
		{ { [10] = 0xff, 0xff, a, b, c } }, V4_PREFIX + (bits) \
	}

static const struct cidr all_v4 = V4(0, 0, 0, 0);
static const struct cidr global_v6 = { { { 0x20 } }, 3 };
static const struct cidr azure_metadata = { { { [10] = 0xff, 0xff, 168, 63, 129, 16 } }, 128 };
static const struct cidr nat64 = { { { 0, 0x64, 0xff, 0x9b } }, 96 };

/* The host itself, its link (where cloud metadata lives), and what is not unicast. */
static const struct cidr local_ranges[] = {
	V4(0, 0, 0, 8),        V4(127, 0, 0, 8),  V4(169, 254, 0, 16),        V4(224, 0, 0, 4),
	V4(255, 255, 255, 24), { { { 0 } }, 96 }, { { { 0xfe, 0x80 } }, 10 }, { { { 0xff } }, 8 },
};

static const struct cidr private_ranges[] = {
	V4(10, 0, 0, 8),
	V4(100, 64, 0, 10),
	V4(172, 16, 0, 12),
	V4(192, 0, 0, 24),
	V4(192, 0, 2, 24),
	V4(192, 88, 99, 24),
	V4(192, 168, 0, 16),
	V4(198, 18, 0, 15),
	V4(198, 51, 100, 24),
	V4(203, 0, 113, 24),
	V4(240, 0, 0, 4),
	{ { { 0x20, 0x01 } }, 23 },
	{ { { 0x20, 0x01, 0x0d, 0xb8 } }, 32 },
	{ { { 0x20, 0x02 } }, 16 },
	{ { { 0x3f, 0xff } }, 20 },
};

static bool has_prefix_of(const struct cidr *cidr, const struct address *address)
{
	size_t whole = cidr->prefix / 8;
	unsigned bits = cidr->prefix % 8;

	if (memcmp(cidr->base.bytes, address->bytes, whole) != 0)
		return false;
	return !bits || (cidr->base.bytes[whole] ^ address->bytes[whole]) >> (8 - bits) == 0;
}

bool address_is_v4(const struct address *address)
{
	return has_prefix_of(&all_v4, address);
}

static bool in_ranges(const struct cidr *ranges, size_t count, const struct address *address)
{
	/* The families stay apart: ::/0 holds no IPv4 address. */
	for (size_t i = 0; i < count; i++)
		if (address_is_v4(&ranges[i].base) == address_is_v4(address) &&
		    has_prefix_of(&ranges[i], address))
			return true;
	return false;
}

static struct address from_v4(const void *bytes)
{
	struct address address = all_v4.base;

	memcpy(address.bytes + V4_OFFSET, bytes, 4);
	return address;
}

bool address_parse(const char *text, struct address *out)
{
	struct in_addr v4;

	if (inet_pton(AF_INET, text, &v4) != 1)
		return inet_pton(AF_INET6, text, out->bytes) == 1;
	*out = from_v4(&v4);
	return true;
}

bool address_from_socket(const struct sockaddr *from, struct address *out)
{
	if (from->sa_family == AF_INET)
		*out = from_v4(&((const struct sockaddr_in *)from)->sin_addr);
	else if (from->sa_family == AF_INET6)
		memcpy(out->bytes, &((const struct sockaddr_in6 *)from)->sin6_addr, 16);
	else
		return false;
	return true;
}

socklen_t address_to_socket(const struct address *address, uint16_t port, union socket_address *out)
{
	if (address_is_v4(address)) {
		out->v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(port) };
		memcpy(&out->v4.sin_addr, address->bytes + V4_OFFSET, 4);
		return sizeof(out->v4);
	}
	out->v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_port = htons(port) };
	memcpy(&out->v6.sin6_addr, address->bytes, 16);
	return sizeof(out->v6);
}

struct address_text address_format(const struct address *address)
{
	struct address_text out = { "" };

	if (address_is_v4(address))
		inet_ntop(AF_INET, address->bytes + V4_OFFSET, out.text, sizeof(out.text));
	else
		inet_ntop(AF_INET6, address->bytes, out.text, sizeof(out.text));
	return out;
}

bool cidr_parse(const char *text, struct cidr *out)
{
	const char *slash = strchr(text, '/');

	if (!slash)
		return false;

	AUTO(free) char *base = xstrndup(text, (size_t)(slash - text));
	unsigned implied = strchr(base, ':') ? 0 : V4_PREFIX;
	uint64_t prefix;

	if (!address_parse(base, &out->base) || !parse_uint(slash + 1, 0, 128 - implied, &prefix))
		return false;
	out->prefix = implied + (unsigned)prefix;
	return !address_is_v4(&out->base) || out->prefix >= V4_PREFIX;
}

static bool is_local(const struct address *address)
{
	struct address target =
		has_prefix_of(&nat64, address) ? from_v4(address->bytes + V4_OFFSET) : *address;

	return in_ranges(local_ranges, ARRAY_SIZE(local_ranges), &target) ||
	       has_prefix_of(&azure_metadata, &target);
}

/* With IPv6 above all, the host and its neighbours have addresses that look like any other. */
static bool is_on_hosts_network(const struct address *address)
{
	struct ifaddrs *all;
	bool found = false;

	if (getifaddrs(&all) < 0)
		return true;
	for (const struct ifaddrs *each = all; each && !found; each = each->ifa_next) {
		struct cidr network = { 0 };
		struct address mask;

		if (!each->ifa_addr || !address_from_socket(each->ifa_addr, &network.base))
			continue;
		network.prefix = 128;
		if (each->ifa_netmask && address_from_socket(each->ifa_netmask, &mask))
			for (size_t i = address_is_v4(&network.base) ? V4_OFFSET : 0; i < 16; i++)
				network.prefix -= 8 - (unsigned)__builtin_popcount(mask.bytes[i]);
		found = in_ranges(&network, 1, address);
	}
	freeifaddrs(all);
	return found;
}

bool address_permitted(const struct address_rule *rule, const struct address *address)
{
	if (rule->cidr_count)
		return in_ranges(rule->cidrs, rule->cidr_count, address);
	if (is_local(address) || (rule->not_hosts_network && is_on_hosts_network(address)))
		return false;
	if (rule->allow_private)
		return true;
	return (address_is_v4(address) || has_prefix_of(&global_v6, address)) &&
	       !in_ranges(private_ranges, ARRAY_SIZE(private_ranges), address);
}

void address_filter(const struct address_rule *rule, struct address_list *list)
{
	size_t kept = 0;

	for (size_t i = 0; i < list->count; i++)
		if (address_permitted(rule, &list->items[i]))
			list->items[kept++] = list->items[i];
	list->count = kept;
}
