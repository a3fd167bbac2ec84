/* A line of an owner's log gives a caller its own text only if it is of a harmless kind. */
#include "tests/fuzz/fuzz.h"

#include "serve/gateway/log_line.h"
#include "util/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(free) char *text = xstrndup(size ? (const char *)data : "", size);
	struct log_line line;

	if (log_line_parse(text, &line) && strpbrk(line.message, "/0123456789"))
		assert(skip_prefix(line.message, "console: ") ||
		       strstr(line.message, " the checkpoint '"));
	return 0;
}
