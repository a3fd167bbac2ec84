/*
 * The thread is stopped as it enters a call of its own. Ours takes that call's place, and the
 * thread is then set back to make its own again. So no code or data of QEMU's is changed.
 */
#include "vm/qemu/remote_call_linux.h"

#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "util/clock.h"

#define ENTRY_WAIT_MS 2000
#define YIELDS_BEFORE_NAPS 200
#define NAP_US 100
#define STOPPED_IN_CALL (SIGTRAP | 0x80)
#define CALL_INSTRUCTION_BYTES 2

struct remote {
	pid_t pid;
	int signal; /* that it was about to get when it last stopped */
};

static bool trace(int request, const struct remote *remote, uintptr_t data)
{
	return syscall(SYS_ptrace, request, remote->pid, 0, data) == 0;
}

/* Returns the stop's status, or 0. QEMU's end is left for qemu.c to collect. */
static int wait_for_stop(struct remote *remote, int64_t deadline)
{
	const int options = WSTOPPED | WEXITED | WNOWAIT | (deadline == NO_DEADLINE ? 0 : WNOHANG);
	siginfo_t stop = { 0 };

	for (int tries = 0; !stop.si_pid; tries++) {
		if (waitid(P_PID, (id_t)remote->pid, &stop, options) < 0 && errno != EINTR)
			return 0;
		if (!stop.si_pid && !ms_until(deadline))
			return 0;
		if (!stop.si_pid)
			tries < YIELDS_BEFORE_NAPS ? sched_yield() : usleep(NAP_US);
	}
	if (stop.si_code != CLD_TRAPPED)
		return 0;
	remote->signal = stop.si_status < NSIG ? stop.si_status : 0;
	return stop.si_status;
}

static int interrupt(struct remote *remote)
{
	return trace(PTRACE_INTERRUPT, remote, 0) ? wait_for_stop(remote, NO_DEADLINE) : 0;
}

void remote_release(struct remote *remote)
{
	/* It is running if it made no call in time. */
	if (remote && !trace(PTRACE_DETACH, remote, (uintptr_t)remote->signal) && interrupt(remote))
		trace(PTRACE_DETACH, remote, (uintptr_t)remote->signal);
	free(remote);
}

#ifdef __x86_64__
/* Of a process that a signal has stopped, the status has that signal in the place of SIGTRAP. */
static bool is_suspended(int status)
{
	return status >> 8 == PTRACE_EVENT_STOP && (status & 0xff) != SIGTRAP;
}

struct remote *remote_hold(pid_t qemu, struct err *err)
{
	const struct remote wanted = { qemu };

	if (!trace(PTRACE_SEIZE, &wanted, PTRACE_O_TRACESYSGOOD)) {
		err_sys(err, errno, "cannot trace QEMU");
		return NULL;
	}

	AUTO(remote_release) struct remote *remote = xmalloc(sizeof(*remote));

	*remote = wanted;

	int status = interrupt(remote);

	if (status && !is_suspended(status))
		return take_ptr(&remote);
	err_set(err, ERR_FAILED, "QEMU is not running");
	return NULL;
}

/* To the next entry into a call, or exit from one. Signals on the way are passed on. */
static bool run_to_call(struct remote *remote, int64_t deadline)
{
	int status;

	do {
		if (!trace(PTRACE_SYSCALL, remote, (uintptr_t)remote->signal))
			return false;
		remote->signal = 0;
		status = wait_for_stop(remote, deadline);
	} while (status && status != STOPPED_IN_CALL && !is_suspended(status) &&
		 ms_until(deadline));
	errno = ESRCH;
	return status == STOPPED_IN_CALL;
}

long remote_call(struct remote *remote, long number, uint64_t first, uint64_t second,
		 uint64_t third)
{
	struct user_regs_struct own, ours;

	if (!run_to_call(remote, now_ms() + ENTRY_WAIT_MS) ||
	    !trace(PTRACE_GETREGS, remote, (uintptr_t)&own))
		return -1;
	ours = own;
	ours.orig_rax = (uint64_t)number;
	ours.rdi = first;
	ours.rsi = second;
	ours.rdx = third;
	own.rax = own.orig_rax;
	own.rip -= CALL_INSTRUCTION_BYTES;
	if (!trace(PTRACE_SETREGS, remote, (uintptr_t)&ours) || !run_to_call(remote, NO_DEADLINE) ||
	    !trace(PTRACE_GETREGS, remote, (uintptr_t)&ours) ||
	    !trace(PTRACE_SETREGS, remote, (uintptr_t)&own))
		return -1;

	long result = (long)ours.rax;

	errno = result < 0 ? (int)-result : 0;
	return MAX(result, -1);
}
#else
struct remote *remote_hold(pid_t qemu, struct err *err)
{
	(void)qemu;
	err_set(err, ERR_FAILED, "only an x86_64 host can make calls in QEMU's name");
	return NULL;
}

long remote_call(struct remote *remote, long number, uint64_t first, uint64_t second,
		 uint64_t third)
{
	(void)remote, (void)number, (void)first, (void)second, (void)third;
	errno = ENOSYS;
	return -1;
}
#endif
