/* What holds for any Connect call, and any message of the process service. For fuzzing too. */
#ifndef ESQ_TESTS_CONNECT_RULES_H
#define ESQ_TESTS_CONNECT_RULES_H

#include <assert.h>

#include "serve/api/process_wire.h"
#include "serve/gateway/envd/connect.h"
#include "serve/gateway/envd/process_messages.h"
#include "util/text.h"

/* Returns how many messages the stream has, or -1 if it is refused. They are added to texts. */
static inline int read_in_pieces(const char *data, size_t size, size_t piece, struct buf *texts)
{
	AUTO(buf_release) struct buf in = { 0 };
	struct err err;
	cJSON *message;
	int count = 0;

	for (size_t at = 0; at < size; at += piece) {
		buf_add(&in, data + at, MIN(piece, size - at));
		for (;; count++) {
			if (!connect_take_message(&in, KIB, &message, &err))
				return -1;
			if (!message)
				break;
			assert(cJSON_IsObject(message));
			json_print(texts, message);
			cJSON_Delete(message);
		}
		assert(in.len < KIB + 5);
	}
	return count;
}

/* How a stream is cut makes no difference. Returns the count as above. */
static inline int check_connect_stream(const char *data, size_t size)
{
	const struct headers headers = { { { "Content-Type", CONNECT_STREAM_TYPE } }, 1 };
	AUTO(buf_release) struct buf whole = { 0 };
	AUTO(buf_release) struct buf bytewise = { 0 };
	AUTO(buf_release) struct buf body = { 0 };
	int count = read_in_pieces(data, size, MAX(size, 1), &whole);

	assert(count == read_in_pieces(data, size, 1, &bytewise));
	assert(streq(buf_str(&whole), buf_str(&bytewise)));
	buf_add(&body, data, size);

	AUTO(cJSON_Delete) cJSON *only = connect_read_framed(&headers, &body, &(struct err){ 0 });

	assert(!only || count == 1 || size > KIB);
	return count;
}

static inline void check_connect_headers(const char *value)
{
	const struct headers headers = {
		{ { "Authorization", value }, { "Connect-Timeout-Ms", value } }, 2
	};
	AUTO(free) char *user = NULL;
	struct connect_timers timers;
	struct err err;

	if (connect_read_user(&headers, &user, &err) && user)
		assert(*user && !strchr(user, ':') && utf8_valid(user, strlen(user)));
	if (connect_read_timers(&headers, &timers, &err))
		assert(timers.timeout_ms >= 0 && timers.keepalive_ms > 0);
}

/* Returns whether it is a Start. If so, a sandbox's owner takes it too. */
static inline bool check_process_message(const cJSON *message)
{
	AUTO(start_request_release) struct start_request start = { 0 };
	AUTO(wire_spec_release) struct wire_spec wire = { 0 };
	AUTO(cJSON_Delete) cJSON *sent = cJSON_CreateObject();
	AUTO(cJSON_Delete) cJSON *info = process_info_of_job(message);
	AUTO(buf_release) struct buf input = { 0 };
	struct process_spec spec = { 0 };
	struct err err;
	AUTO(free) char *job = read_job_name(message, &err);

	assert(cJSON_IsObject(json_get(info, "config")));
	assert(!job || skip_prefix(job, JOB_BY_PID) || skip_prefix(job, JOB_BY_TAG));
	assert(read_input(message, &input, &err) || !input.len);
	assert(read_signal(message, &spec.signal, &err) == (spec.signal != 0));
	assert(read_terminal_size(message, &spec, &err) || !spec.rows);
	if (!start_request_parse(&start, message, NULL, &err)) {
		assert(err.kind == ERR_INVALID);
		return false;
	}
	assert(start.spec.cwd[0] == '/' || skip_prefix(start.spec.cwd, "~/"));
	wire_spec_to_json(sent, &start.spec);
	assert(wire_spec_parse(&wire, sent, &err) && wire.argv.count == start.argv.count);
	return true;
}

#endif
