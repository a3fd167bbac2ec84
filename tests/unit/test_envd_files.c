/* What the gateway parses of E2B's file calls: a client's form, and the guest's answers. */
#include "tests/unit/unit.h"

#include "mux/record.h"
#include "serve/gateway/envd/file_wire.h"
#include "tests/unit/multipart_log.h"
#include "util/text.h"

#define TYPE "multipart/form-data; charset=\"a;boundary=x\"; Boundary=\"b;c\""
#define DELIMITER "\r\n--b;c"
#define HEAD "--b;c\r\nContent-Disposition: form-data; "

static void add_random_part(struct buf *body, struct buf *expected)
{
	static const char *const letters[][2] = {
		{ "a", "a" },     { "/", "/" },     { "; name=", "; name=" }, { "\"", "%22" },
		{ "\"", "\\\"" }, { "\\", "\\\\" }, { "\\n", "\\n" },         { "\n", "%0A" },
		{ "é", "é" },     { "%20", "%20" },
	};
	static const char *const near_misses[] = {
		"\r\n", "\r\n--b;_", "_--b;c", "\r", "\n_", "_"
	};

	buf_add_str(body, random_below(2) ? " \t\r\n" : "\r\n");
	buf_add_str(body, "content-disposition:form-data; filename=\"");
	buf_add_str(expected, "<file|");
	for (size_t count = random_below(8); count; count--) {
		const char *const *letter = RANDOM_ITEM(letters);

		buf_add_str(expected, letter[0]);
		buf_add_str(body, letter[1]);
	}
	buf_add_str(expected, ">");
	buf_add_str(body, "\"; name=file\r\nContent-Type: text/plain\r\n\r\n");
	for (size_t count = random_below(12); count; count--) {
		const char *text = RANDOM_ITEM(near_misses);
		size_t len = strlen(text) + !random_below(4);

		buf_add(expected, text, len);
		buf_add(body, text, len);
	}
	buf_add_str(body, DELIMITER);
}

static void make_form(struct buf *body, struct buf *expected)
{
	buf_add_str(body, random_below(2) ? "--b;c" : "a preamble" DELIMITER);
	for (size_t count = random_below(5); count; count--)
		add_random_part(body, expected);
	buf_add_str(body, "--");
}

TEST(a_form_gives_back_its_files_however_it_is_cut)
{
	for (int round = 0; round < 3000; round++) {
		AUTO(buf_release) struct buf body = { 0 };
		AUTO(buf_release) struct buf expected = { 0 };
		AUTO(buf_release) struct buf log = { 0 };
		struct err err;

		make_form(&body, &expected);

		size_t cut_short = random_below(body.len);

		buf_add_str(&body, random_below(2) ? "" : "\r\nan epilogue" DELIMITER);
		assert_true(log_form(TYPE, body.data, body.len, 1 + random_below(90), &log, &err));
		assert_int_equal(log.len, expected.len);
		assert_memory_equal(buf_str(&log), buf_str(&expected), log.len);
		assert_false(log_form(TYPE, body.data, cut_short, 16, &log, &err));

		random_mutate(&body);
		assert_int_equal(log_form(TYPE, body.data, body.len, 1, &log, &err),
				 log_form(TYPE, body.data, body.len, body.len, &log, &err));
	}
}

static const char *refusal(const char *type, const char *body)
{
	AUTO(buf_release) struct buf log = { 0 };
	static struct err err;

	return log_form(type, body, strlen(body), 100, &log, &err) ? "" : err.message;
}

TEST(a_malformed_form_is_refused)
{
	assert_contains(refusal("multipart/form-data", ""), "boundary");
	assert_contains(refusal("multipart/form-data; boundary=\"a", ""), "boundary");
	assert_contains(refusal(TYPE, "--b;c\r\n\r\n" DELIMITER "--"), "no name");
	assert_contains(refusal(TYPE, "--b;cd\r\n\r\n" DELIMITER "--"), "no valid head");
	assert_contains(refusal(TYPE, HEAD "name=a\r\nfolded\r\n\r\n"), "bad header");
	assert_contains(refusal(TYPE, HEAD "name=a\r\nContent-Transfer-Encoding: base64\r\n\r\n"),
			"Content-Transfer-Encoding");
}

TEST(the_head_of_a_part)
{
	int room = (int)(16 * KIB + strlen("--b;c") - strlen(HEAD "name=\r\n\r\n"));
	AUTO(free) char *at = xasprintf(HEAD "name=%0*d\r\n\r\n" DELIMITER "--", room, 0);
	AUTO(free) char *past = xasprintf(HEAD "name=%0*d\r\n\r\n" DELIMITER "--", room + 1, 0);

	assert_string_equal(refusal(TYPE, at), "");
	assert_contains(refusal(TYPE, past), "within 16 KiB");
}

static void add_random_field(struct buf *out)
{
	static const char *const texts[] = { "", "/", "/a/b", "k\0v", "\xff\0v", "\xfe\0\"\0" };
	uint8_t tag = (uint8_t)random_below(ENVD_TAG_MESSAGE + 2);
	const char *text = RANDOM_ITEM(texts);

	if (random_below(2))
		record_add_number(out, tag, random_u64() >> random_below(64));
	else
		record_add(out, tag, text, strlen(text) == 1 && *text != '/' ? 3 : strlen(text));
}

TEST(whatever_a_guest_answers_becomes_valid_json_or_an_error)
{
	size_t entries = 0;

	for (int round = 0; round < 10000; round++) {
		AUTO(buf_release) struct buf input = { 0 };
		AUTO(buf_release) struct buf text = { 0 };
		AUTO(file_answer_release) struct file_answer answer = { 0 };
		struct err err = { 0 };

		record_begin(&input, (uint8_t)(ENVD_FILE + random_below(10)));
		for (size_t count = random_below(80); count; count--)
			add_random_field(&input);
		record_end(&input, 0);
		assert_int_equal(file_answer_decode(&answer, input.data, input.len - 1, &err),
				 PARSE_MORE);
		if (file_answer_decode(&answer, input.data, input.len, &err) == PARSE_BAD)
			assert_true(err.kind && utf8_valid(err.message, strlen(err.message)));
		if (!answer.value)
			continue;
		json_print(&text, answer.value);

		AUTO(cJSON_Delete) cJSON *again = json_parse(text.data, text.len, &err);
		const char *time = json_string(json_get(again, "modifiedTime"));

		assert_non_null(again);
		if (answer.type == ENVD_ENTRY && ++entries)
			assert_true(strlen(time) == 30 && time[4] == '-' && time[19] == '.');
	}
	assert_true(entries > 100);
}

TEST(an_answer_that_is_too_large_is_refused_by_its_header)
{
	struct file_answer answer = { 0 };
	struct err err;

	assert_int_equal(file_answer_decode(&answer, "\0\x08\0\0A", 5, &err), PARSE_MORE);
	assert_int_equal(file_answer_decode(&answer, "\0\x08\0\1A", 5, &err), PARSE_BAD);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_form_gives_back_its_files_however_it_is_cut),
		cmocka_unit_test(a_malformed_form_is_refused),
		cmocka_unit_test(the_head_of_a_part),
		cmocka_unit_test(whatever_a_guest_answers_becomes_valid_json_or_an_error),
		cmocka_unit_test(an_answer_that_is_too_large_is_refused_by_its_header),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
