/* A Connect stream, its headers, and a message of E2B's process service. */
#include "tests/fuzz/fuzz.h"

#include "tests/unit/connect_rules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(cJSON_Delete) cJSON *value = json_parse((const char *)data, size, &(struct err){ 0 });
	AUTO(buf_release) struct buf text = { 0 };
	AUTO(buf_release) struct buf framed = { 0 };
	size_t begun = connect_begin_frame(&framed);

	buf_add(&text, data, size);
	buf_add(&framed, data, size);
	connect_finish_frame(&framed, begun);
	check_connect_stream(buf_str(&text), size);
	check_connect_stream(framed.data, framed.len);
	check_connect_headers(buf_str(&text));
	if (value)
		check_process_message(value);
	return 0;
}
