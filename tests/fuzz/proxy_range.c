/* Whatever the guest asks and the server says, what is cut lies well inside what was sent. */
#include "tests/fuzz/fuzz.h"

#include "util/text.h"
#include "vm/net/proxy/range.h"

#define MARGIN 8

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(free) char *asked = xstrndup((const char *)data, size);
	char *answered = strchr(asked, '|');
	struct range range = { 0 };

	if (!answered)
		return 0;
	*answered++ = '\0';

	struct http_head request = { .method = "GET",
				     .fields = { { "Range", asked } },
				     .field_count = 1 };
	struct http_head response = { .status = 206,
				      .fields = { { "Content-Range", answered } },
				      .field_count = 1 };

	range_widen(&range, &request, MARGIN);
	if (range_narrow(&range, &response) && range.left)
		assert(range.skip >= MIN(range.first, MARGIN) &&
		       range.left - 1 <= range.last - range.first);
	return 0;
}
