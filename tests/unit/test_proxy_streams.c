/* However a stream is cut into reads, the proxy's readers make the same of it. And its CA. */
#include "tests/unit/unit.h"

#include <sys/stat.h>

#include "util/files.h"
#include "vm/proxy/ca.h"
#include "vm/proxy/frames.h"
#include "vm/proxy/http.h"
#include "vm/proxy/redact.h"

#define ROUNDS 5000

static void add_random_word(struct buf *out, size_t len)
{
	while (len--)
		buf_add_byte(out, "ab"[random_below(2)]);
}

/* Moves a few bytes. */
static void trickle(struct buf *from, struct buf *to)
{
	size_t len = 1 + random_below(MIN(from->len, 9));

	buf_add(to, from->data, len);
	buf_consume(from, len);
}

static void redact_slowly(const struct strlist *secrets, const char *text, struct buf *out)
{
	while (*text) {
		size_t longest = 0;

		for (size_t i = 0; i < secrets->count; i++)
			if (skip_prefix(text, secrets->items[i]))
				longest = MAX(longest, strlen(secrets->items[i]));
		if (longest)
			buf_add_str(out, "[REDACTED]");
		else
			buf_add_byte(out, *text);
		text += MAX(longest, 1);
	}
}

TEST(redaction_matches_a_plain_search)
{
	for (int round = 0; round < ROUNDS; round++) {
		AUTO(strlist_release) struct strlist secrets = { 0 };
		AUTO(buf_release) struct buf text = { 0 };
		AUTO(buf_release) struct buf expected = { 0 };
		AUTO(buf_release) struct buf got = { 0 };
		struct redactor redactor = { &secrets };

		for (size_t count = 1 + random_below(3); count--;) {
			add_random_word(&text, 1 + random_below(6));
			strlist_add_owned(&secrets, buf_detach(&text));
		}
		add_random_word(&text, random_below(40));
		redact_slowly(&secrets, buf_str(&text), &expected);
		while (text.len) {
			AUTO(buf_release) struct buf piece = { 0 };

			trickle(&text, &piece);
			redactor_add(&redactor, piece.data, piece.len, &got);
			assert_true(redactor.held.len < 6);
		}
		redactor_finish(&redactor, &got);
		redactor_release(&redactor);
		assert_string_equal(buf_str(&got), buf_str(&expected));
	}
}

TEST(a_secret_inside_the_marker_is_replaced_by_nothing)
{
	AUTO(strlist_release) struct strlist secrets = { 0 };
	AUTO(buf_release) struct buf out = { 0 };

	strlist_add(&secrets, "ACT");
	redact(&secrets, "<ACT>", 5, &out);
	assert_string_equal(out.data, "<>");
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

	for (int round = 0; round < 200; round++) {
		AUTO(strlist_release) struct strlist secrets = { 0 };
		AUTO(frame_filter_free) struct frame_filter *filter = frame_filter_new(&secrets);
		AUTO(buf_release) struct buf source = { 0 };
		AUTO(buf_release) struct buf in = { 0 };
		AUTO(buf_release) struct buf out = { 0 };
		AUTO(buf_release) struct buf message = { 0 };

		strlist_add(&secrets, "secret");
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
		cmocka_unit_test(redaction_matches_a_plain_search),
		cmocka_unit_test(a_secret_inside_the_marker_is_replaced_by_nothing),
		cmocka_unit_test(requests_read_the_same_in_pieces),
		cmocka_unit_test(websocket_messages_are_redacted_across_frames),
		test_in_temp_dir(a_ca_is_kept_in_its_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
