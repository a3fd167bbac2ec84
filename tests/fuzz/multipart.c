/* However a form is cut into pieces, the same parts are found in it. */
#include "tests/fuzz/fuzz.h"

#include <string.h>

#include "tests/unit/multipart_log.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char type[] = "multipart/form-data; boundary=b";
	AUTO(free) char *own_type = xstrndup((const char *)data, size);
	AUTO(buf_release) struct buf whole = { 0 };
	AUTO(buf_release) struct buf cut = { 0 };
	struct err err;
	bool is_valid = log_form(type, (const char *)data, size, size, &whole, &err);

	assert(is_valid == log_form(type, (const char *)data, size, 1 + size % 7, &cut, &err));
	assert(!is_valid ||
	       (whole.len == cut.len && memcmp(buf_str(&whole), buf_str(&cut), cut.len) == 0));
	log_form(own_type, (const char *)data, size, size, &whole, &err);
	return 0;
}
