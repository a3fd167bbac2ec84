#include "tests/unit/unit.h"

#include "util/clock.h"
#include "util/os.h"
#include "vm/guest/guest_process.h"

#define PAUSE_MS 200

/* The other end is silent, so the link stays parked until the deadline. */
TEST(a_pause_does_not_count_against_a_command)
{
	const struct process_spec spec = { .argv = (const char *[]){ "x", NULL }, .timeout_ms = 1 };
	struct pollfd fds[PROCESS_POLL_FDS];
	struct err err = { 0 };
	int ends[2];

	assert_true(os_socketpair(ends));

	struct link *link = link_start(ends[0], NULL, &err);
	struct process *process = guest_process_start(link, &spec, NULL, &err);
	int64_t before = process_poll_setup(process, WANT_OUTPUT, fds);

	assert_false(link_park(link, now_ms() + PAUSE_MS, &err));

	int64_t delay = process_poll_setup(process, WANT_OUTPUT, fds) - before;

	assert_true(delay >= PAUSE_MS / 2);
	process_free(process);
	link_free(link);
	close(ends[1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_pause_does_not_count_against_a_command),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
