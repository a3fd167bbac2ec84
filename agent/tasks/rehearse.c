/*
 * An emulator has no translated code after a restore, but its CPUs share what they translate. So
 * one CPU takes a program's way through the kernel while another is still greeting the host.
 */
#include "agent/tasks/rehearse.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>

#include "agent/cpus.h"
#include "util/clock.h"
#include "util/mem.h"

#define GIVE_UP_MS 5000

/* The first sign of a restore: an interrupt takes this long. A false one only costs a run. */
#define STALL_NS (2 * NS_PER_MS)

/* The sure sign: the hello sets the clock by more than this. */
#define CLOCK_STEP_NS (50 * NS_PER_MS)

struct rehearsal {
	int64_t clock_offset_ns;
	int64_t deadline;
	int ready; /* closed once the wait has begun */
};

static int64_t clock_offset_ns(void)
{
	return clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_MONOTONIC);
}

static bool is_over(const struct rehearsal *rehearsal)
{
	return llabs(clock_offset_ns() - rehearsal->clock_offset_ns) > CLOCK_STEP_NS ||
	       !ms_until(rehearsal->deadline);
}

static int run_after_stall(void *context)
{
	struct rehearsal *rehearsal = context;

	close_fd(&rehearsal->ready);
	for (int64_t before = clock_ns(CLOCK_MONOTONIC), now;
	     !is_over(rehearsal) && (now = clock_ns(CLOCK_MONOTONIC)) - before < STALL_NS;)
		before = now;
	return execve("/bin/true", (char *[]){ "true", NULL }, (char *[]){ NULL });
}

static bool run_once(struct rehearsal *rehearsal)
{
	static _Alignas(16) char stack[16 * KIB];
	pid_t pid = clone(run_after_stall, stack + sizeof(stack),
			  CLONE_VM | CLONE_VFORK | CLONE_FILES | SIGCHLD, rehearsal);

	return pid > 0 && waitpid(pid, NULL, 0) == pid;
}

int rehearse_task(int argc, char **argv)
{
	int ends[2];
	char nothing;

	(void)argc;
	(void)argv;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return 1;
	if (fork() != 0) {
		close(ends[1]);
		return read(ends[0], &nothing, 1) != 0;
	}

	struct rehearsal rehearsal = { clock_offset_ns(), now_ms() + GIVE_UP_MS, ends[1] };

	if (setsid() > 0 && move_to_last_cpu())
		while (!is_over(&rehearsal) && run_once(&rehearsal))
			;
	return 0;
}
