/* A page of any content gives no link or one that fits in it, with no hash or a whole one. */
#include "tests/fuzz/fuzz.h"

#include "image/fetch/index.h"
#include "util/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(free) char *link = index_page_link((const char *)data, size, "a.whl");
	const char *hash = link ? index_link_sha256(link) : NULL;

	assert(!link || strlen(link) < size);
	assert(!hash || strlen(hash) == 64);
	return 0;
}
