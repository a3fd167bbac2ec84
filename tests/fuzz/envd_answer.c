/* Whatever a guest answers to one of the gateway's file calls, the client gets valid JSON. */
#include "tests/fuzz/fuzz.h"

#include "mux/record.h"
#include "serve/gateway/envd/file_wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	for (int type = ENVD_FILE; type <= ENVD_FAILED; type++) {
		AUTO(buf_release) struct buf input = { 0 };
		AUTO(buf_release) struct buf text = { 0 };
		AUTO(file_answer_release) struct file_answer answer = { 0 };
		struct err err;

		record_begin(&input, (uint8_t)type);
		buf_add(&input, data, size);
		record_end(&input, 0);
		if (file_answer_decode(&answer, input.data, input.len, &err) != PARSE_OK)
			continue;
		assert(answer.size == input.len && answer.len <= size && answer.file_size >= -1);
		if (!answer.value)
			continue;
		json_print(&text, answer.value);

		AUTO(cJSON_Delete) cJSON *again = json_parse(text.data, text.len, &err);

		assert(again);
	}
	return 0;
}
