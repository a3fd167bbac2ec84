/* The Connect protocol, and the messages of E2B's process service. */
#include "tests/unit/unit.h"

#include "tests/unit/connect_rules.h"

static const char *const samples[] = {
	"{\"process\":{\"cmd\":\"sh\",\"args\":[\"-c\",\"ls\"],\"envs\":{\"A\":\"b\"},\"cwd\":"
	"\"x\"}}",
	"{\"process\":{\"cmd\":\"sh\"},\"pty\":{\"size\":{\"cols\":80,\"rows\":24}},\"tag\":\"t\"}",
	"{\"process\":{\"pid\":7},\"input\":{\"stdin\":\"aGk=\"},\"signal\":\"SIGNAL_SIGKILL\"}",
	"{\"pid\":7,\"command\":[\"a\"],\"note\":\"{\\\"cmd\\\":\\\"a\\\"}\"}",
};

static cJSON *parse(const char *text)
{
	return json_parse(text, strlen(text), &(struct err){ 0 });
}

TEST(frames_come_back_however_they_are_cut)
{
	for (int round = 0; round < 2000; round++) {
		AUTO(buf_release) struct buf stream = { 0 };
		size_t count = random_below(4);

		for (size_t i = 0; i < count; i++)
			connect_add_message(&stream, parse(RANDOM_ITEM(samples)));
		assert_int_equal(check_connect_stream(buf_str(&stream), stream.len), count);
		random_mutate(&stream);
		check_connect_stream(buf_str(&stream), stream.len);
	}
}

TEST(the_last_frame_carries_the_error)
{
	static const char expected[] = "\2\0\0\0\2{}"
				       "\2\0\0\0\x24{\"error\":{\"code\":\"a\",\"message\":\"b\"}}";
	AUTO(buf_release) struct buf out = { 0 };

	connect_add_end(&out, NULL, NULL);
	connect_add_end(&out, "a", "b");
	assert_int_equal(out.len, sizeof(expected) - 1);
	assert_memory_equal(out.data, expected, out.len);
}

TEST(headers_name_a_user_and_timers)
{
	const struct headers headers = { { { "authorization", "Basic cm9vdDo=" },
					   { "connect-timeout-ms", "1500" },
					   { "keepalive-ping-interval", "50" } },
					 3 };
	AUTO(free) char *user = NULL;
	struct connect_timers timers;
	struct err err;

	assert_true(connect_read_user(&headers, &user, &err));
	assert_string_equal(user, "root");
	assert_true(connect_read_timers(&headers, &timers, &err));
	assert_true(timers.timeout_ms == 1500 && timers.keepalive_ms == 50000);
	for (int round = 0; round < 2000; round++) {
		AUTO(buf_release) struct buf value = { 0 };

		buf_add_str(&value, headers.items[round % 2].value);
		random_mutate(&value);
		check_connect_headers(buf_str(&value));
	}
}

TEST(a_changed_message_is_refused_or_sound)
{
	int taken = 0;

	for (int round = 0; round < 20000; round++) {
		AUTO(buf_release) struct buf text = { 0 };

		buf_add_str(&text, RANDOM_ITEM(samples));
		random_mutate(&text);

		AUTO(cJSON_Delete) cJSON *message = parse(buf_str(&text));

		taken += message && check_process_message(message);
	}
	assert_true(taken > 0);
}

static bool takes(const cJSON *message)
{
	AUTO(start_request_release) struct start_request start = { 0 };

	return start_request_parse(&start, message, NULL, &(struct err){ 0 });
}

TEST(a_tag_is_bounded)
{
	AUTO(cJSON_Delete) cJSON *message = parse("{\"process\":{\"cmd\":\"sh\"}}");
	char tag[JOB_TAG_MAX + 1];

	memset(tag, 't', sizeof(tag));
	json_add_bytes(message, "tag", tag, sizeof(tag));
	assert_false(takes(message));
	cJSON_DeleteItemFromObject(message, "tag");
	json_add_bytes(message, "tag", tag, sizeof(tag) - 1);
	assert_true(takes(message));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(frames_come_back_however_they_are_cut),
		cmocka_unit_test(the_last_frame_carries_the_error),
		cmocka_unit_test(headers_name_a_user_and_timers),
		cmocka_unit_test(a_changed_message_is_refused_or_sound),
		cmocka_unit_test(a_tag_is_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
