/* Whatever fields a guest puts in the reply to a file call, the client gets valid JSON. */
#include "tests/fuzz/fuzz.h"

#include "serve/api/file_methods.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct record record = { FILE_REPLY, (const char *)data, size };
	AUTO(file_reply_release) struct file_reply reply = { 0 };
	struct err err;

	if (!file_reply_decode(&reply, &record, &err))
		return 0;
	for (enum file_op op = FILE_READ; op <= FILE_WALK; op++) {
		AUTO(cJSON_Delete) cJSON *result = file_reply_to_json(op, &reply, size % 2);
		AUTO(buf_release) struct buf text = { 0 };

		json_print(&text, result);

		AUTO(cJSON_Delete) cJSON *again = json_parse(text.data, text.len, &err);

		assert(again);
	}
	return 0;
}
