#include "tests/unit/unit.h"

#include "serve/gateway/log_line.h"
#include "util/text.h"

#define STAMP "2026-01-02T03:04:05Z "

TEST(kinds)
{
	struct log_line line;

	assert_true(log_line_parse(STAMP "started, with process id 7", &line));
	assert_int_equal(line.unix_ms, 1767323045000);
	assert_string_equal(line.message, "started");
	assert_true(log_line_parse(STAMP "console: /init", &line));
	assert_string_equal(line.message, "console: /init");
	assert_false(log_line_parse("console: /init", &line));
	assert_false(log_line_parse(STAMP "qemu: cannot open /home/me", &line));
}

TEST(no_damage_lets_a_host_path_out)
{
	static const char *const starts[] = { "warning: ", "esq: ",   "qemu: ", "saved to ",
					      "started, ", "stopped", "" };

	for (int round = 0; round < 20000; round++) {
		AUTO(buf_release) struct buf text = { 0 };
		struct log_line line;

		buf_printf(&text, STAMP "%s/home/me", RANDOM_ITEM(starts));
		random_mutate(&text);
		if (log_line_parse(buf_str(&text), &line))
			assert_null(strchr(line.message, '/'));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(kinds),
		cmocka_unit_test(no_damage_lets_a_host_path_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
