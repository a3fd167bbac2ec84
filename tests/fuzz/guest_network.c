/* What any user of a guest can hand its agent: a DNS query, and a store of certificates. */
#include "tests/fuzz/fuzz.h"

/* NOLINTBEGIN(bugprone-suspicious-include): the agent is in no library */
#include "agent/net/dns.c"
#include "agent/trust/sha1.c"
#include "agent/trust/stores.c"
/* NOLINTEND(bugprone-suspicious-include) */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(buf_release) struct buf store = { 0 };
	uint8_t reply[DNS_REPLY_MAX];

	assert(dns_answer(data, size, reply) <= sizeof(reply));
	buf_add(&store, data, size);
	assert(stores_remove_proxy_ca(&store) ? store.len < size : store.len == size);
	return 0;
}
