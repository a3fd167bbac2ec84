/* Header names and values in turn, with | between: no web page passes without a token. */
#include "tests/fuzz/fuzz.h"

#include "sandbox/loopback.h"
#include "serve/http/access.h"
#include "util/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(free) char *text = xstrndup((const char *)data, size);
	struct headers headers = { .count = 0 };
	struct access_tokens tokens;
	struct loopback address;
	struct err err;

	if (loopback_parse(&address, text, &err))
		assert(address.port && !strpbrk(text, "@?#"));
	for (char *rest = text; rest && headers.count < HEADERS_MAX; headers.count++) {
		headers.items[headers.count].name = strsep(&rest, "|");
		headers.items[headers.count].value = rest ? strsep(&rest, "|") : "";
	}
	if (!headers_check_syntax(&headers, &err))
		return 0;
	access_tokens_init(&tokens);

	bool from_page = headers_count(&headers, "Origin") > 0;

	assert(!from_page || !access_check(&headers, ACCESS_PROGRAMS, &tokens, false, &err));
	assert(!from_page || !access_check(&headers, ACCESS_TERMINAL, &tokens, false, &err));
	assert(!access_check(&headers, ACCESS_PROXY_TOKEN, &tokens, false, &err));
	return 0;
}
