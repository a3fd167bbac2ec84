/* Any text is refused or safe to use, as an export's manifest and as an answer of S3. */
#include "tests/fuzz/fuzz.h"

#include "tests/unit/portable_rules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(free) char *text = xstrndup((const char *)data, size);

	check_any_manifest((const char *)data, size);
	check_any_reply(text);
	return 0;
}
