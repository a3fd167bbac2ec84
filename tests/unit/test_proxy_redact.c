/* Secrets are taken out of a stream however it is cut, and nothing else about it depends on them.
 */
#include "tests/unit/unit.h"

#include <sodium.h>

#include "util/text.h"
#include "vm/net/proxy/range.h"
#include "vm/net/proxy/redact.h"
#include "vm/net/proxy/spellings.h"

#define ROUNDS 2000

static void add_random_word(struct buf *out, size_t len, const char *letters)
{
	while (len--)
		buf_add_byte(out, letters[random_below(strlen(letters))]);
}

static struct matcher *matcher_of(const char *secret)
{
	AUTO(strlist_release) struct strlist secrets = { 0 };

	strlist_add(&secrets, secret);
	return matcher_new(&secrets);
}

static void redact_slowly(const struct strlist *spellings, const char *text, struct buf *out)
{
	while (*text) {
		size_t longest = 0;

		for (size_t i = 0; i < spellings->count; i++)
			if (skip_prefix(text, spellings->items[i]))
				longest = MAX(longest, strlen(spellings->items[i]));
		if (longest)
			buf_add_str(out, "[REDACTED]");
		else
			buf_add_byte(out, *text);
		text += MAX(longest, 1);
	}
}

/* Whole spellings, their starts and their ends, among other bytes. */
static void add_near_misses(struct buf *text, const struct strlist *spellings)
{
	for (size_t count = random_below(8); spellings->count && count--;) {
		const char *word = spellings->items[random_below(spellings->count)];
		size_t len = strlen(word), from = random_below(3) ? 0 : random_below(len);

		buf_add(text, word + from, random_below(3) ? len - from : random_below(len - from));
		add_random_word(text, random_below(random_below(4) ? 4 : 300), "abababA/\n\xe1");
	}
}

TEST(redaction_matches_a_plain_search)
{
	for (int round = 0; round < ROUNDS; round++) {
		AUTO(strlist_release) struct strlist secrets = { 0 };
		AUTO(strlist_release) struct strlist spellings = { 0 };
		AUTO(buf_release) struct buf text = { 0 };
		AUTO(buf_release) struct buf expected = { 0 };
		AUTO(buf_release) struct buf got = { 0 };

		for (size_t count = 1 + random_below(3); count--;) {
			add_random_word(&text, 1 + random_below(round % 2 ? 6 : 100),
					round % 3 ? "ab" : "ab/ ?");
			spellings_add(text.data, &spellings);
			strlist_add_owned(&secrets, buf_detach(&text));
		}

		AUTO(matcher_free) struct matcher *matcher = matcher_new(&secrets);
		struct redactor redactor = { matcher };

		add_near_misses(&text, &spellings);
		redact_slowly(&spellings, buf_str(&text), &expected);
		for (size_t len; text.len; buf_consume(&text, len)) {
			len = 1 + random_below(MIN(text.len, round % 5 ? 500U : 9U));
			redactor_add(&redactor, text.data, len, &got);
			assert_true(redactor.tail.len <= matcher_reach(matcher));
		}
		redactor_finish(&redactor, &got);
		redactor_release(&redactor);
		assert_string_equal(buf_str(&got), buf_str(&expected));
	}
}

TEST(what_is_passed_on_is_the_same_whatever_the_secret)
{
	static const char secret[] = "sk-3fa91c07be52";
	AUTO(matcher_free) struct matcher *one = matcher_of(secret);
	AUTO(matcher_free) struct matcher *other = matcher_of("another, \"longer\" one");

	for (int round = 0; round < ROUNDS; round++) {
		struct redactor redactors[] = { { one }, { other } };
		struct buf outs[2] = { 0 };

		for (size_t steps = 20; steps--;) {
			AUTO(buf_release) struct buf piece = { 0 };
			bool ages = !random_below(4);

			add_random_word(&piece, random_below(90), round % 2 ? "xy z" : "xy z\n");
			buf_add(&piece, secret, random_below(strlen(secret)));
			for (size_t i = 0; i < 2; i++) {
				redactor_add(&redactors[i], buf_str(&piece), piece.len, &outs[i]);
				if (ages)
					redactor_age(&redactors[i], &outs[i]);
			}
			assert_string_equal(buf_str(&outs[0]), buf_str(&outs[1]));
		}
		for (size_t i = 0; i < 2; i++) {
			redactor_release(&redactors[i]);
			buf_release(&outs[i]);
		}
	}
}

TEST(aging_passes_on_only_what_has_waited)
{
	static const char *const steps[][2] = {
		{ "<secret> a", "" },
		{ " sec", "<[REDACTED]> a" },
		{ "ret se", "<[REDACTED]> a [REDACTED]" },
		{ "", "<[REDACTED]> a [REDACTED] se" },
		{ "cret\n", "<[REDACTED]> a [REDACTED] se[REDACTED]\n" },
	};
	AUTO(matcher_free) struct matcher *matcher = matcher_of("secret");
	AUTO(buf_release) struct buf out = { 0 };
	struct redactor redactor = { matcher };

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		redactor_add(&redactor, steps[i][0], strlen(steps[i][0]), &out);
		redactor_age(&redactor, &out);
		assert_string_equal(buf_str(&out), steps[i][1]);
	}
	assert_false(redactor_holds_back(&redactor));
	redactor_release(&redactor);
}

TEST(a_secret_inside_the_marker_is_replaced_by_nothing)
{
	AUTO(matcher_free) struct matcher *matcher = matcher_of("ACT");
	AUTO(buf_release) struct buf out = { 0 };

	redact(matcher, "<ACT>", 5, &out);
	assert_string_equal(out.data, "<>");
}

/* The server sends at most so many bytes of a body of 100, in which each is its own offset. */
static void check_range(const char *asked, size_t first, size_t last, size_t most)
{
	struct http_head request = { .method = "GET",
				     .fields = { { "Range", asked } },
				     .field_count = 1 };
	AUTO(buf_release) struct buf body = { 0 };
	struct range range = { 0 };
	char *rest;

	range_widen(&range, &request, 8);

	long from = strtol(request.fields[0].value + strlen("bytes="), &rest, 10);
	size_t start = (size_t)(from < 0 ? MAX(100 + from, 0) : from);
	size_t end = MIN(*rest && rest[1] ? strtoul(rest + 1, NULL, 10) + 1 : 100, 100);

	if (start >= 100)
		return;
	end = MIN(end, start + most);

	AUTO(free) char *sent = xasprintf("bytes %zu-%zu/100", start, end - 1);
	struct http_head response = { .status = 206,
				      .fields = { { "Content-Range", sent } },
				      .field_count = 1 };

	last = MIN(last, end == 100 ? 99 : end - 9);
	assert_true(range_narrow(&range, &response));
	for (size_t at = start; at < end; at++) {
		AUTO(buf_release) struct buf piece = { 0 };

		buf_add_byte(&piece, (unsigned char)at);
		range_cut(&range, &piece);
		assert_int_equal(piece.len, at >= first && at <= last);
	}
	if (first < 100)
		buf_printf(&body, "bytes %zu-%zu/100", first, last);
	assert_int_equal(response.status, first < 100 ? 206 : 416);
	assert_string_equal(response.fields[0].value, first < 100 ? body.data : "bytes */100");
}

TEST(a_widened_range_is_cut_back_to_what_was_asked)
{
	for (int round = 0; round < ROUNDS; round++) {
		size_t first = random_below(110), last = first + random_below(30);
		size_t most = 17 + random_below(100);
		AUTO(free) char *closed = xasprintf("bytes=%zu-%zu", first, last);
		AUTO(free) char *open = xasprintf("BYTES=%zu-", first);
		AUTO(free) char *suffix = xasprintf("bytes=-%zu", first);

		check_range(closed, first, last, most);
		check_range(open, first, 99, most);
		check_range(suffix, 100 - MIN(first, 100), 99, most);
	}
}

TEST(a_range_without_its_margins_is_refused)
{
	for (const char *const *sent = STRINGS("bytes 13-37/100", "bytes 12-27/100", "bytes 12-37",
					       "bytes 12-37/30", "items 12-37/100", "");
	     *sent; sent++) {
		struct http_head request = { .method = "GET",
					     .fields = { { "Range", "bytes=20-29" } },
					     .field_count = 1 };
		struct http_head response = { .status = 206,
					      .fields = { { "Content-Range", *sent } },
					      .field_count = 1 };
		struct range range = { 0 };

		range_widen(&range, &request, 8);
		assert_false(range_narrow(&range, &response));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(redaction_matches_a_plain_search),
		cmocka_unit_test(what_is_passed_on_is_the_same_whatever_the_secret),
		cmocka_unit_test(aging_passes_on_only_what_has_waited),
		cmocka_unit_test(a_secret_inside_the_marker_is_replaced_by_nothing),
		cmocka_unit_test(a_widened_range_is_cut_back_to_what_was_asked),
		cmocka_unit_test(a_range_without_its_margins_is_refused),
	};

	/* The matcher learns from libsodium whether the CPU has AVX2, so this runs both ways. */
	int failed = cmocka_run_group_tests(tests, NULL, NULL);

	return failed || sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
