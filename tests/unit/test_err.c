#include "tests/unit/unit.h"

#include "util/report.h"
#include "util/text.h"

static struct err err;

TEST(context_goes_before_the_cause_and_keeps_the_rest)
{
	assert_false(err_sys(&err, ENOSPC, "cannot write %s", "f"));
	assert_false(err_wrap(&err, "cannot save"));
	assert_string_equal(err.message, "cannot save: cannot write f: No space left on device");
	assert_int_equal(err.sys_errno, ENOSPC);
	assert_contains(err.hint, "free some disk space");

	assert_false(err_set(&err, ERR_BUSY, "again: %.11s", err.message));
	assert_string_equal(err.message, "again: cannot save");
	assert_true(err.kind == ERR_BUSY && !err.sys_errno && !*err.hint);
}

TEST(a_long_path_gives_way_to_the_cause)
{
	AUTO(buf_release) struct buf path = { 0 };

	for (int i = 0; i < 1000; i++) {
		buf_add_str(&path, i % 2 ? "/" : "\xe2\x82\xac");
		err_sys(&err, ENOENT, "%.*s%s", i % 5, "open ", path.data);
		err_wrap(&err, "cannot start");
		assert_true(has_suffix(err.message, ": No such file or directory"));
		assert_true(utf8_valid(err.message, strlen(err.message)));
	}
}

TEST(detail_is_the_last_whole_lines_made_safe)
{
	AUTO(buf_release) struct buf console = { 0 };

	for (int i = 0; i < 5000; i++)
		buf_printf(&console, "line %d\r\n", i);
	buf_add_str(&console, "\033[0mpanic\r\n\r\n");
	err_detail(&err, console.data, console.len);
	assert_non_null(skip_prefix(err.detail, "line 4"));
	assert_true(has_suffix(err.detail, "\nline 4999\n\\x1b[0mpanic"));
	assert_in_range(strlen(err.detail), sizeof(err.detail) - 11, sizeof(err.detail) - 1);
}

static struct buf reported;

static void record(enum report_level level, const char *text)
{
	buf_printf(&reported, "%s:%s;", level == REPORT_WARNING ? "warning" : "other", text);
}

TEST(a_report_is_one_safe_line)
{
	report_note("dropped");
	report_set_sink(&(struct report_sink){ .line = record });
	report_debug("unwanted");
	report_warning("a\n%s", "\033");
	assert_string_equal(buf_str(&reported), "warning:a\\n\\x1b;");
	buf_release(&reported);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(context_goes_before_the_cause_and_keeps_the_rest),
		cmocka_unit_test(a_long_path_gives_way_to_the_cause),
		cmocka_unit_test(detail_is_the_last_whole_lines_made_safe),
		cmocka_unit_test(a_report_is_one_safe_line),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
