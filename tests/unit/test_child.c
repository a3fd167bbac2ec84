#include "tests/unit/unit.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "util/child.h"
#include "util/files.h"
#include "util/os.h"

#define SHELL(script) STRINGS("sh", "-c", script)
#define FIRST_FD 3
#define FD_COUNT 10

static struct err err;

static int run_with_fds(const char *script, const int *fds, size_t count)
{
	const struct child_spec spec = { .argv = SHELL(script), .fds = fds, .fd_count = count };
	pid_t pid = child_start(&spec, &err);

	assert_true(pid > 0);
	return child_wait(pid);
}

TEST(descriptors_arrive_in_any_arrangement)
{
	for (int round = 0; round < 30; round++) {
		int files[FD_COUNT], fds[FD_COUNT] = { -1, -1, STDERR_FILENO };
		char expected[FD_COUNT][FD_COUNT] = { "" };

		/* These take low numbers, so sources and targets overlap. */
		for (int i = 0; i < FD_COUNT; i++)
			files[i] = os_memory_file();
		for (int fd = FIRST_FD; fd < FD_COUNT; fd++) {
			size_t file = random_below(FD_COUNT);

			fds[fd] = files[file];
			expected[file][strlen(expected[file])] = (char)('0' + fd);
		}
		assert_int_equal(run_with_fds("for n in 3 4 5 6 7 8 9; do printf $n >&$n; done",
					      fds, FD_COUNT),
				 0);
		for (int i = 0; i < FD_COUNT; i++) {
			char written[FD_COUNT + 1] = "";

			assert_true(pread(files[i], written, FD_COUNT, 0) >= 0);
			assert_string_equal(written, expected[i]);
			close(files[i]);
		}
	}
}

TEST(a_child_inherits_no_stray_descriptor_or_ignored_signal)
{
	AUTO(close) int stray = fcntl(STDERR_FILENO, F_DUPFD, 7);
	const int fds[] = { -1, -1, -1 };

	assert_int_equal(stray, 7);
	assert_int_not_equal(run_with_fds("true >&7", fds, 3), 0);
	signal(SIGPIPE, SIG_IGN);
	assert_int_equal(run_with_fds("kill -PIPE $$", fds, 3), 128 + SIGPIPE);
}

TEST(output_is_collected_while_stderr_floods)
{
	AUTO(buf_release) struct buf out = { 0 };

	assert_true(child_run(SHELL("head -c 3000000 /dev/zero >&2; cat; echo $A"),
			      STRINGS("A=b", "PATH=/usr/bin:/bin"), &out, &err));
	assert_string_equal(out.data, "b\n");
}

TEST(failures_say_why)
{
	AUTO(buf_release) struct buf out = { 0 };

	assert_false(child_run(SHELL("echo one >&2; echo two >&2; exit 3"), NULL, NULL, &err));
	assert_string_equal(err.message, "sh failed with status 3");
	assert_string_equal(err.detail, "one\ntwo");
	assert_false(child_run(STRINGS("/no/such/program"), NULL, NULL, &err));
	assert_int_equal(err.sys_errno, ENOENT);
	assert_false(child_run(STRINGS("yes"), NULL, &out, &err));
	assert_string_equal(err.message, "yes printed more than 1 MiB");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(descriptors_arrive_in_any_arrangement),
		cmocka_unit_test(a_child_inherits_no_stray_descriptor_or_ignored_signal),
		cmocka_unit_test(output_is_collected_while_stderr_floods),
		cmocka_unit_test(failures_say_why),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
