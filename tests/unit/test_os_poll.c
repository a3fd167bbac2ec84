/* macOS's os_poll, over an imitation of that system's poll, answers as Linux's poll does. */
#include "tests/unit/unit.h"

#include <pthread.h>
#include <sys/resource.h>

#include "tests/preload/darwin_poll.h"

#define poll darwin_poll
#define os_poll macos_os_poll
#define os_poll_hangup macos_poll_hangup
#define os_send_heeds_dontwait macos_send_heeds_dontwait
#define os_find_data macos_find_data
#define os_find_hole macos_find_hole
#include "util/os_io_darwin.c" /* NOLINT(bugprone-suspicious-include) */

#define PAIRS 4
#define LONG_MS 20000

static void change_at_random(int ends[2])
{
	static const char bytes[64 * KIB];
	size_t side = random_below(2), change = random_below(5);

	if (change == 0)
		send(ends[side], bytes, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
	while (change == 1 &&
	       send(ends[side], bytes, sizeof(bytes), MSG_NOSIGNAL | MSG_DONTWAIT) > 0)
		continue;
	if (change == 2 || change == 3)
		shutdown(ends[side], SHUT_WR);
	if (change == 4)
		close_fd(&ends[1]);
}

static void compare_with_linux(struct pollfd *fds, size_t count)
{
	int ready = os_poll(fds, count, 0);

	for (size_t i = 0; i < count; i++) {
		struct pollfd real = fds[i];

		linux_poll(&real, 1, 0);

		/* A write that would fail does not wait either. */
		if (has_shut_its_writing(real.fd))
			real.revents = (short)(real.revents | (real.events & POLLOUT));
		assert_int_equal(fds[i].revents, real.revents & ~POLLERR);
		ready -= fds[i].revents != 0;
	}
	assert_int_equal(ready, 0);
}

TEST(sockets_in_any_state_with_any_events)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = MIN(limit.rlim_max, 2 * FD_SETSIZE);
	setrlimit(RLIMIT_NOFILE, &limit);
	for (int round = 0; round < 500; round++) {
		int pairs[PAIRS][2];
		struct pollfd fds[2 * PAIRS];

		for (size_t i = 0; i < PAIRS; i++) {
			assert_true(os_socketpair(pairs[i]));

			AUTO(close) int low = pairs[i][0];

			pairs[i][0] = fcntl(low, F_DUPFD, (int)random_below(limit.rlim_cur - 20));
			for (size_t left = random_below(4); left; left--)
				change_at_random(pairs[i]);
		}
		for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
			fds[i] = (struct pollfd){
				random_below(8) ? RANDOM_ITEM(pairs)[0] : -1,
				(short)(random_u64() & (POLLIN | POLLOUT | POLLRDHUP)),
			};
		compare_with_linux(fds, ARRAY_SIZE(fds));
		for (size_t i = 0; i < PAIRS; i++) {
			close_fd(&pairs[i][0]);
			close_fd(&pairs[i][1]);
		}
	}
}

static void *leave_in_steps(void *socket)
{
	send(*(int *)socket, "unread", 6, 0);
	linux_poll(NULL, 0, 20);
	shutdown(*(int *)socket, SHUT_WR);
	linux_poll(NULL, 0, 20);
	close_fd(socket);
	return NULL;
}

TEST(a_wait_without_events_ends_at_the_hang_up_and_no_sooner)
{
	int ends[2];
	pthread_t thread;

	assert_true(os_socketpair(ends));
	pthread_create(&thread, NULL, leave_in_steps, &ends[1]);

	struct pollfd watch = { ends[0] };
	int64_t deadline = now_ms() + LONG_MS;

	assert_int_equal(os_poll(&watch, 1, LONG_MS), 1);
	assert_int_equal(watch.revents, POLLHUP);
	assert_true(now_ms() < deadline);
	pthread_join(thread, NULL);
	assert_int_equal(darwin_poll(&watch, 1, 0), 0);
	close(ends[0]);
}

TEST(pipes_devices_and_closed_descriptors)
{
	int one[2] = { -1, -1 }, other[2] = { -1, -1 };

	assert_true(os_pipe(one) && os_pipe(other) && mkfifo("named", 0600) == 0);

	AUTO(close) int named = open("named", O_RDONLY | O_NONBLOCK);
	AUTO(close) int device = open("/dev/null", O_RDONLY);
	struct pollfd idle[] = { { one[0], POLLIN }, { other[1] }, { named, POLLIN }, { device } };

	assert_int_equal(os_poll(idle, ARRAY_SIZE(idle), 10), 0);
	close(open("named", O_WRONLY));
	close(one[1]);
	close(other[0]);
	idle[3].events = POLLIN;
	assert_int_equal(os_poll(idle, ARRAY_SIZE(idle), LONG_MS), 4);
	assert_int_equal(idle[0].revents, POLLIN | POLLHUP);
	assert_int_equal(idle[1].revents, POLLHUP);
	assert_int_equal(idle[2].revents, POLLIN);
	assert_int_equal(idle[3].revents, POLLIN);
	close(one[0]);
	close(other[1]);
	assert_int_equal(os_poll(idle, 1, LONG_MS), 1);
	assert_int_equal(idle[0].revents, POLLNVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sockets_in_any_state_with_any_events),
		cmocka_unit_test(a_wait_without_events_ends_at_the_hang_up_and_no_sooner),
		test_in_temp_dir(pipes_devices_and_closed_descriptors),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
