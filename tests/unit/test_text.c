#include "tests/unit/unit.h"

#include <inttypes.h>
#include <locale.h>
#include <sodium.h>
#include <stdio.h>
#include <wchar.h>

#include "util/child.h"
#include "util/text.h"

#define BAD "\xef\xbf\xbd"
#define REFUSED UINT64_MAX

TEST(sizes)
{
	static const struct {
		const char *text;
		uint64_t mib;
	} cases[] = {
		{ "2048", 2048 },
		{ "512M", 512 },
		{ "1.5G", 1536 },
		{ "2GiB", 2048 },
		{ "2gb", 2048 },
		{ "2 GB", 2048 },
		{ "2Gi", 2048 },
		{ ".5g", 512 },
		{ "1T", 1048576 },
		{ "4096K", 4 },
		{ "1.3G", 1331 },
		{ "", REFUSED },
		{ "G", REFUSED },
		{ "-1", REFUSED },
		{ "1,5G", REFUSED },
		{ "1.G", REFUSED },
		{ "2B", REFUSED },
		{ "2GG", REFUSED },
		{ "2 ", REFUSED },
		{ "1e3", REFUSED },
		{ "0x10", REFUSED },
		{ "18446744073709551617", REFUSED },
		{ "17592186044416T", REFUSED },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t mib = REFUSED;

		assert_int_equal(parse_size_mib(cases[i].text, &mib), cases[i].mib != REFUSED);
		assert_int_equal(mib, cases[i].mib);
	}
}

TEST(seconds)
{
	int64_t ms;

	assert_true(parse_seconds("30", &ms) && ms == 30000);
	assert_true(parse_seconds("0.29", &ms) && ms == 290);
	assert_true(parse_seconds("0.0001", &ms) && ms == 1);
	assert_true(parse_seconds("1.5h", &ms) && ms == 5400000);
	assert_true(parse_seconds("10m", &ms) && ms == 600000);
	assert_false(parse_seconds("10ms", &ms) || parse_seconds("999999999d", &ms));
	for (const char *const *bad =
		     (const char *const[]){ "", "0", "0.0", "-1", ".", "nan", "inf", "1e3", "1,5",
					    "99999999999", NULL };
	     *bad; bad++)
		assert_false(parse_seconds(*bad, &ms));
}

TEST(whole_numbers_round_trip_within_their_bounds)
{
	uint64_t parsed;

	for (int i = 0; i < 10000; i++) {
		uint64_t value = (random_u64() >> random_below(64)) | 1;
		AUTO(free) char *text = xasprintf("%" PRIu64, value);

		assert_true(parse_uint(text, value, value, &parsed) && parsed == value);
		assert_false(parse_uint(text, 0, value - 1, &parsed));
	}
	assert_true(parse_uint("18446744073709551615", 0, UINT64_MAX, &parsed));
	assert_false(parse_uint("18446744073709551616", 0, UINT64_MAX, &parsed));
	assert_false(parse_uint("1", 2, 3, &parsed));
	assert_false(parse_uint("", 0, 9, &parsed) || parse_uint("+1", 0, 9, &parsed) ||
		     parse_uint("1 ", 0, 9, &parsed));
}

TEST(formats)
{
	assert_string_equal(format_size(1023).text, "1023 B");
	assert_string_equal(format_size(85618482).text, "81.7 MiB");
	assert_string_equal(format_size(MIB - 1).text, "1.0 MiB");
	assert_string_equal(format_size(UINT64_MAX).text, "16.0 EiB");
	assert_string_equal(format_time(1767323045).text, "2026-01-02T03:04:05Z");
	/* b2sum -l 128 */
	assert_string_equal(short_digest("abc", 3).text, "cf4ab791c62b8d2b2109c90275287816");
}

TEST(each_maximal_invalid_sequence_is_replaced_once)
{
	static const char *const cases[][2] = {
		{ "caf\xc3\xa9 \xf0\x9f\x98\x80", "caf\xc3\xa9 \xf0\x9f\x98\x80" },
		{ "\xf0\x9f\x98!", BAD "!" },
		{ "\xe2\x82", BAD },
		{ "\xc0\x80", BAD BAD },
		{ "\xe0\x80\x80", BAD BAD BAD },
		{ "\xed\xa0\x80", BAD BAD BAD },
		{ "\xf4\x90\x80\x80", BAD BAD BAD BAD },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(buf_release) struct buf out = { 0 };

		utf8_add_lossy(&out, cases[i][0], strlen(cases[i][0]));
		assert_string_equal(buf_str(&out), cases[i][1]);
	}
}

TEST(utf8_agrees_with_the_c_library)
{
	assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
	for (int i = 0; i < 50000; i++) {
		AUTO(buf_release) struct buf text = { 0 };
		wchar_t wide[32];

		for (size_t count = 1 + random_below(5); count > 0; count--)
			utf8_add_code_point(&text, 1 + random_below(0x10ffff >> random_below(16)));
		assert_true(utf8_valid(text.data, text.len));
		random_mutate(&text);

		size_t len = mbstowcs(wide, buf_str(&text), ARRAY_SIZE(wide));
		bool valid = len != (size_t)-1;

		for (size_t at = 0; valid && at < len; at++)
			valid = wide[at] <= 0x10ffff;
		assert_int_equal(utf8_valid(buf_str(&text), strlen(buf_str(&text))), valid);
	}
}

TEST(a_terminal_obeys_nothing_that_is_printable)
{
	static const char text[] = "a\tb\n\033[2J\r\0\x7f\xc2\x9b\x9b\xc3\xa9";
	AUTO(buf_release) struct buf out = { 0 };

	text_add_printable(&out, text, sizeof(text) - 1);
	text_add_one_line(&out, "\t\n");
	assert_string_equal(out.data, "a\tb\n\\x1b[2J\\x0d\\x00\\x7f\\u009b" BAD "\xc3\xa9\\t\\n");
}

TEST(a_shell_reads_quoted_words_back)
{
	AUTO(buf_release) struct buf script = { 0 };
	AUTO(buf_release) struct buf expected = { 0 };
	AUTO(buf_release) struct buf output = { 0 };
	struct err err;

	buf_add_str(&script, "printf '<%s>'");
	for (int i = 0; i < 2000; i++) {
		char word[6] = "";

		for (size_t at = 0, len = random_below(sizeof(word)); at < len; at++)
			word[at] = RANDOM_ITEM("a'\"\\ $*~#\n\t=!?[]{}\xc3");
		buf_add_byte(&script, ' ');
		text_add_shell_quoted(&script, word);
		buf_printf(&expected, "<%s>", word);
	}
	assert_true(
		child_run((const char *[]){ "sh", "-c", script.data, NULL }, NULL, &output, &err));
	assert_string_equal(output.data, expected.data);
}

TEST(suggestions)
{
	const char *const words[] = { "exec", "ls", "stop", "start", "checkpoint", NULL };

	assert_string_equal(nearest_word("exce", words), "exec");
	assert_string_equal(nearest_word("EXEC", words), "exec");
	assert_string_equal(nearest_word("stat", words), "start");
	assert_string_equal(nearest_word("chekpont", words), "checkpoint");
	assert_string_equal(nearest_word("check", words), "checkpoint");
	assert_null(nearest_word("", words));
	assert_null(nearest_word("mount", words));
}

TEST(variable_names)
{
	assert_true(is_variable_name("_a9=", 3));
	assert_false(is_variable_name("", 0) || is_variable_name("9a", 2) ||
		     is_variable_name("a-b", 3) || is_variable_name("a\0", 2));
}

TEST(base64_agrees_with_libsodium)
{
	const int variant = sodium_base64_VARIANT_ORIGINAL;

	for (int i = 0; i < 50000; i++) {
		AUTO(buf_release) struct buf text = { 0 };
		AUTO(buf_release) struct buf decoded = { 0 };
		unsigned char bytes[32];
		char expected[64];
		size_t len = random_below(20);

		random_fill(bytes, len);
		base64_encode(&text, bytes, len);
		sodium_bin2base64(expected, sizeof(expected), bytes, len, variant);
		assert_string_equal(buf_str(&text), expected);
		if (random_below(4))
			random_mutate(&text);

		/* libsodium 1.0.18 takes bytes past ASCII for digits. */
		bool valid = sodium_base642bin(bytes, sizeof(bytes), buf_str(&text), text.len, NULL,
					       &len, NULL, variant) == 0;

		for (size_t at = 0; at < text.len; at++)
			valid &= !(text.data[at] & 0x80);
		buf_add_str(&decoded, "!");
		assert_int_equal(base64_decode(&decoded, buf_str(&text), text.len), valid);
		assert_int_equal(decoded.len, valid ? 1 + len : 1);
		assert_memory_equal(decoded.data + 1, bytes, decoded.len - 1);
		assert_int_equal(decoded.data[decoded.len], '\0');
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sizes),
		cmocka_unit_test(seconds),
		cmocka_unit_test(whole_numbers_round_trip_within_their_bounds),
		cmocka_unit_test(formats),
		cmocka_unit_test(each_maximal_invalid_sequence_is_replaced_once),
		cmocka_unit_test(utf8_agrees_with_the_c_library),
		cmocka_unit_test(a_terminal_obeys_nothing_that_is_printable),
		cmocka_unit_test(a_shell_reads_quoted_words_back),
		cmocka_unit_test(suggestions),
		cmocka_unit_test(variable_names),
		cmocka_unit_test(base64_agrees_with_libsodium),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
