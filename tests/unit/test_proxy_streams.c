/* However a stream is cut into reads, the proxy's readers make the same of it. And its CA. */
#include "tests/unit/unit.h"

#include <sys/stat.h>

#include "util/files.h"
#include "vm/net/proxy/ca.h"
#include "vm/net/proxy/frames.h"
#include "vm/net/proxy/http.h"

#define ROUNDS 5000

/* Moves a few bytes. */
static void trickle(struct buf *from, struct buf *to)
{
	size_t len = 1 + random_below(MIN(from->len, 9));

	buf_add(to, from->data, len);
	buf_consume(from, len);
}

/* Reads one request as a session does, and describes the outcome. Consumes input. */
static char *read_request(struct buf *input, bool in_pieces)
{
	AUTO(http_head_release) struct http_head head = { 0 };
	AUTO(buf_release) struct buf in = { 0 };
	AUTO(buf_release) struct buf data = { 0 };
	struct http_body body = { 0 };
	size_t size, searched = 0;

	while (!in_pieces && input->len)
		trickle(input, &in);
	while (!(size = http_head_size(in.data, in.len, searched)) && input->len) {
		searched = in.len;
		trickle(input, &in);
	}
	if (!size)
		return xstrdup("no head");

	enum failure failure = http_parse_request(in.data, size, &head);

	buf_consume(&in, size);
	if (!failure)
		failure = http_check_request(&head, &body);
	while (!failure && !(failure = http_body_decode(&body, &in, &data)) &&
	       body.state != BODY_ENDED && input->len)
		trickle(input, &in);
	if (failure)
		return xstrdup(failure_info(failure)->reason);
	return xasprintf("%s %s %zu <%s> %zu", head.method, head.target, head.field_count,
			 buf_str(&data), in.len + input->len);
}

TEST(requests_read_the_same_in_pieces)
{
	static const char *const samples[] = {
		"PUT /a HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\n\r\nhello!",
		"PUT /a HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"
		"2;x\r\nhe\r\n03\r\nllo\r\n0\r\n\r\n!",
	};

	for (size_t round = 0; round < ROUNDS; round++) {
		AUTO(buf_release) struct buf one = { 0 };
		AUTO(buf_release) struct buf other = { 0 };
		bool is_mutated = round >= ARRAY_SIZE(samples);

		buf_add_str(&one, samples[round % ARRAY_SIZE(samples)]);
		if (is_mutated)
			random_mutate(&one);
		buf_add(&other, one.data, one.len);

		AUTO(free) char *whole = read_request(&one, false);
		AUTO(free) char *pieces = read_request(&other, true);

		assert_string_equal(whole, pieces);
		if (!is_mutated)
			assert_string_equal(whole, "PUT /a 2 <hello> 1");
	}
}

TEST(websocket_messages_are_redacted_across_frames)
{
	static const char frames[] = "\x01\x04<sec\x89\x06secret\x00\x00\x80\x07ret> se";
	AUTO(strlist_release) struct strlist secrets = { 0 };

	strlist_add(&secrets, "secret");

	AUTO(matcher_free) struct matcher *matcher = matcher_new(&secrets);

	for (int round = 0; round < 200; round++) {
		AUTO(frame_filter_free) struct frame_filter *filter = frame_filter_new(matcher);
		AUTO(buf_release) struct buf source = { 0 };
		AUTO(buf_release) struct buf in = { 0 };
		AUTO(buf_release) struct buf out = { 0 };
		AUTO(buf_release) struct buf message = { 0 };

		buf_add(&source, frames, sizeof(frames) - 1);
		while (source.len) {
			trickle(&source, &in);
			assert_true(frame_filter_run(filter, &in, &out));
		}
		assert_int_equal(buf_str(&out)[0], 1);
		for (; out.data && out.len; buf_consume(&out, 2 + (size_t)out.data[1])) {
			if (out.data[0] & 8)
				assert_memory_equal(out.data, "\x89\x0a[REDACTED]", 12);
			else
				buf_add(&message, out.data + 2, (size_t)out.data[1]);
		}
		assert_string_equal(message.data, "<[REDACTED]> se");
	}
}

TEST(a_ca_is_kept_in_its_file)
{
	struct err err;
	AUTO(ca_close) struct ca *first = ca_open("ca", &err);
	AUTO(ca_close) struct ca *again = ca_open("ca", &err);
	AUTO(ca_close) struct ca *other = ca_open(NULL, &err);
	struct stat st;

	assert_string_equal(ca_certificate(first), ca_certificate(again));
	assert_string_not_equal(ca_certificate(first), ca_certificate(other));
	assert_true(stat("ca", &st) == 0 && (st.st_mode & 0777) == 0600);
	assert_true(write_file_atomic("ca", "esq-ca 2\n", 9, 0600, &err));
	assert_null(ca_open("ca", &err));
	assert_contains(err.message, "newer esq");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(requests_read_the_same_in_pieces),
		cmocka_unit_test(websocket_messages_are_redacted_across_frames),
		test_in_temp_dir(a_ca_is_kept_in_its_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
