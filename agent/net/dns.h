/*
 * Answers DNS queries with no lookup: each name gets a stand-in address, and the host resolves the
 * name only when a connection to that address is allowed. Addresses are in host order.
 */
#ifndef ESQ_AGENT_NET_DNS_H
#define ESQ_AGENT_NET_DNS_H

#include "util/mem.h"

/* From 198.18.0.0/15, which is set aside for tests of networks. */
#define OWN_ADDRESS 0xc6120001U
#define RESOLVER_ADDRESS_TEXT "198.18.0.2"

#define DNS_PORT 53
#define DNS_REPLY_MAX 512

/* How many of the latest names keep their addresses. */
#define DNS_NAME_LIMIT 8192

/* Returns the length of the reply, or 0 if the packet deserves none. */
size_t dns_answer(const uint8_t *query, size_t len, uint8_t reply[DNS_REPLY_MAX]);

/* The name that the address stands for, or NULL. It lasts until the next answer. */
const char *dns_name_of(uint32_t address);

#endif
