#include "agent/init/tasks.h"

#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/utsname.h>

#include "agent/boot.h"
#include "agent/fuse/hub.h"
#include "agent/init/handover.h"
#include "agent/init/system.h"
#include "agent/small_files.h"
#include "agent/tasks/disk.h"
#include "util/clock.h"

#define POLL_MS 100

/* The CPUs rest when together they work for less than a quarter of this long. */
#define QUIET_SPELL_MS 1000

/* An init of no known kind gives no sign of being up, other than this rest. */
#define UNKNOWN_INIT_QUIET_MS 10000

static void sleep_ms(int64_t ms)
{
	nanosleep(&(struct timespec){ ms / 1000, ms % 1000 * NS_PER_MS }, NULL);
}

static bool wait_until_up(const struct init_kind *kind, int64_t deadline)
{
	while (kind->is_up && !kind->is_up(deadline)) {
		if (!ms_until(deadline))
			return false;
		sleep_ms(POLL_MS);
	}
	return true;
}

/* The second number is the time that the CPUs have idled, in all. */
static int64_t busy_ms(void)
{
	char text[64], *rest;

	read_start("/proc/uptime", text, sizeof(text));

	double up = strtod(text, &rest);

	return (int64_t)(1000 * (up * (double)sysconf(_SC_NPROCESSORS_ONLN) - strtod(rest, NULL)));
}

static void wait_until_quiet(int64_t deadline)
{
	while (ms_until(deadline)) {
		int64_t before = busy_ms();

		sleep_ms(QUIET_SPELL_MS);
		if (busy_ms() - before < QUIET_SPELL_MS / 4)
			return;
	}
}

static void undo_what_init_did(const struct utsname *before)
{
	sethostname(before->nodename, strlen(before->nodename));
	boot_add_to_hosts_file(before->nodename);

	/* systemd shares every mount, so a bind in one share would show in its twins. */
	mount(NULL, HUB_PATH, NULL, MS_PRIVATE, NULL);
}

int init_start_task(int argc, char **argv)
{
	struct init_system init = init_system_find();
	struct utsname before;

	if (argc < 3 || !handover_done() || uname(&before) < 0)
		return 2;
	if (!init.path) {
		fputs("it has no /sbin/init\n", stderr);
		return 1;
	}
	if ((init.kind->configure && !init.kind->configure(argv + 3)) ||
	    !handover_release(argv + 3)) {
		perror("cannot write its settings to /run");
		return 1;
	}

	int64_t quiet_ms =
		MAX(strtoll(argv[2], NULL, 10), init.kind->is_up ? 0 : UNKNOWN_INIT_QUIET_MS);

	if (wait_until_up(init.kind, now_ms() + strtoll(argv[1], NULL, 10)))
		wait_until_quiet(now_ms() + quiet_ms);
	else
		puts("late");
	undo_what_init_did(&before);
	return 0;
}

int init_await_task(int argc, char **argv)
{
	return argc != 2 ||
	       !wait_until_up(init_system_find().kind, now_ms() + strtoll(argv[1], NULL, 10));
}

int init_variables_task(int argc, char **argv)
{
	const struct init_kind *kind = init_system_find().kind;

	(void)argc;
	return kind->add_variables && !kind->add_variables(argv + 1);
}

int init_stop_task(int argc, char **argv)
{
	if (argc != 2 || !handover_ask_to_stop())
		return 2;
	sleep_ms(strtoll(argv[1], NULL, 10));
	return shutdown_task(argc, argv);
}
