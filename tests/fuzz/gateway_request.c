/* What the gateway reads of a request before it has a body: the Host, and a list's query. */
#include "tests/fuzz/fuzz.h"

#include "serve/gateway/admission.h"
#include "serve/gateway/list_filter.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(free) char *text = xstrndup(size ? (const char *)data : "", size);
	AUTO(list_filter_release) struct list_filter filter = { 0 };
	AUTO(strlist_release) struct strlist query = { 0 };
	uint16_t port = 0;
	AUTO(free) char *id = sandbox_in_host(text, &port);
	struct err err;

	assert(!id || (port && record_id_is_valid(id)));
	strlist_add(&query, text);
	if (list_filter_read(&filter, &query, &err))
		assert(filter.limit >= 1 && filter.limit <= LIST_PAGE_MAX &&
		       filter.metadata.count % 2 == 0 && (filter.running || filter.paused));
	return 0;
}
