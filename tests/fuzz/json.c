/* cJSON accepts whatever the scan does, and printing a parsed value loses nothing. */
#include "tests/fuzz/fuzz.h"

#include "util/json.h"
#include "util/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(buf_release) struct buf first = { 0 };
	AUTO(buf_release) struct buf second = { 0 };
	struct err err;
	AUTO(cJSON_Delete) cJSON *value = json_parse((const char *)data, size, &err);

	if (!value) {
		assert(err.kind == ERR_INVALID);
		return 0;
	}
	json_print(&first, value);

	AUTO(cJSON_Delete) cJSON *again = json_parse(first.data, first.len, &err);

	assert(again);
	json_print(&second, again);
	assert(streq(first.data, second.data));
	return 0;
}
