#include "tests/unit/unit.h"

#include "util/files.h"
#include "util/os.h"
#include "util/text.h"
#include "vm/qemu/stop_watch.h"

#define GREETING "{\"QMP\":{}}\r\n{\"return\":{}}\r\n"
#define STOP "{\"event\":\"STOP\"}\r\n"
#define STATUS(name) "{\"return\":{\"status\":\"" name "\"}}\r\n"
#define DISK_ERROR "{\"event\":\"BLOCK_IO_ERROR\",\"data\":{\"reason\":\"No space\"}}\r\n"

/* Sends the text in pieces of any size, and returns the watch's first verdict. */
static char *verdict_on(const char *text, size_t len, bool *gave_up)
{
	int ends[2];
	char *why = NULL;

	assert_true(os_socketpair(ends));
	set_nonblocking(ends[0]);

	AUTO(close) int qemu = ends[1];
	struct stop_watch watch = { ends[0] };

	for (size_t at = 0, count; !why && at < len && watch.socket >= 0; at += count) {
		count = 1 + random_below(MIN(len - at, 200));
		assert_true(write_all(qemu, text + at, count));
		why = stop_watch_read(&watch);
	}
	*gave_up = watch.socket < 0;
	stop_watch_release(&watch);
	return why;
}

static void expect(const char *text, const char *wanted)
{
	bool gave_up;
	AUTO(free) char *why = verdict_on(text, strlen(text), &gave_up);

	assert_string_equal(why ? why : "none", wanted);
	assert_false(gave_up);
}

TEST(only_a_stop_after_an_error_counts)
{
	for (int round = 0; round < 50; round++) {
		expect(GREETING STATUS("inmigrate") STOP STATUS("paused") STOP STATUS("shutdown"),
		       "none");
		expect(GREETING DISK_ERROR STATUS("running"), "none");
		expect(GREETING STATUS("internal-error"), "an internal error");
		expect(GREETING DISK_ERROR STOP STATUS("io-error"), "an I/O error (No space)");
	}
}

TEST(damaged_and_endless_messages_do_no_harm)
{
	AUTO(buf_release) struct buf text = { 0 };
	bool gave_up;

	for (int round = 0; round < 500; round++) {
		buf_truncate(&text, 0);
		buf_add_str(&text, GREETING DISK_ERROR STOP STATUS("paused"));
		random_mutate(&text);
		assert_null(verdict_on(text.data, text.len, &gave_up));
	}
	buf_truncate(&text, 0);
	buf_printf(&text, "%*s", 100000, "");
	assert_null(verdict_on(text.data, text.len, &gave_up));
	assert_true(gave_up);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_stop_after_an_error_counts),
		cmocka_unit_test(damaged_and_endless_messages_do_no_harm),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
