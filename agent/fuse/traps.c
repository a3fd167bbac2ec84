#include "agent/fuse/traps.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <semaphore.h>
#include <sys/ioctl.h>

#include "agent/cow/stand_ins.h"
#include "agent/cpus.h"
#include "agent/fuse/guest_only.h"
#include "agent/threads.h"

#ifdef __x86_64__
#define OWN_ARCH AUDIT_ARCH_X86_64
#else
#define OWN_ARCH AUDIT_ARCH_AARCH64
#define SYS_rmdir (-1)
#define SYS_rename (-2)
#endif

#define ONLY_FATAL_SIGNALS (1 << 5) /* SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV */
#define SET_LISTENER_FLAGS SECCOMP_IOW(4, __u64)
#define STAY_ON_CPU 1 /* SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP */

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##action)
#define IF_IS(value, length) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)(value), 0, length)

struct call {
	struct seccomp_notif trap;
	long (*handle)(const struct call *call);
	struct caller_path paths[2];
	unsigned flags;
};

static enum files_traps traps;
static sem_t filter_is_set;
static int listener;

/* The number of a call, or one that no call has. */
static long if_wanted(enum files_traps kind, long number)
{
	return traps & kind ? number : -1;
}

static int set_filter(void)
{
	struct sock_filter steps[] = {
		LOAD(arch),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OWN_ARCH, 1, 0),
		RETURN(ALLOW),
		LOAD(nr),
		IF_IS(if_wanted(FILES_TRAP_WATCHES, SYS_inotify_add_watch), 1),
		RETURN(USER_NOTIF),
		IF_IS(if_wanted(FILES_TRAP_NAMES, SYS_rmdir), 1),
		RETURN(USER_NOTIF),
		IF_IS(if_wanted(FILES_TRAP_NAMES, SYS_rename), 1),
		RETURN(USER_NOTIF),
		IF_IS(if_wanted(FILES_TRAP_NAMES, SYS_renameat), 1),
		RETURN(USER_NOTIF),
		IF_IS(if_wanted(FILES_TRAP_NAMES, SYS_renameat2), 1),
		RETURN(USER_NOTIF),
		IF_IS(if_wanted(FILES_TRAP_NAMES, SYS_unlinkat), 3),
		LOAD(args[2]),
		IF_IS(AT_REMOVEDIR, 1),
		RETURN(USER_NOTIF),
		RETURN(ALLOW),
	};

	return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
			    SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_TSYNC |
				    SECCOMP_FILTER_FLAG_TSYNC_ESRCH |
				    SECCOMP_FILTER_FLAG_SPEC_ALLOW | ONLY_FATAL_SIGNALS,
			    &(struct sock_fprog){ ARRAY_SIZE(steps), steps });
}

static long handle_removal(const struct call *call)
{
	return guest_only_remove(&call->paths[0]);
}

static long handle_rename(const struct call *call)
{
	return guest_only_rename(&call->paths[0], &call->paths[1], call->flags);
}

static long handle_watch(const struct call *call)
{
	const __u64 *args = call->trap.data.args;

	return stand_ins_watch((int)args[0], &call->paths[0], (uint32_t)args[2]);
}

static bool take_path(struct call *call, size_t index, uint64_t dir, uint64_t address)
{
	return caller_read_path(&call->paths[index], (pid_t)call->trap.pid, (int)dir, address);
}

static bool take_removal(struct call *call, uint64_t dir, uint64_t path)
{
	call->handle = handle_removal;
	return take_path(call, 0, dir, path) && guest_only_may_be(&call->paths[0]);
}

static bool take_rename(struct call *call, const __u64 args[static 4], uint64_t flags)
{
	call->handle = handle_rename;
	call->flags = (unsigned)flags;
	return take_path(call, 0, args[0], args[1]) && take_path(call, 1, args[2], args[3]) &&
	       (guest_only_may_be(&call->paths[0]) || guest_only_may_be(&call->paths[1]));
}

/* False if the call is surely of no concern. */
static bool take_call(struct call *call)
{
	const __u64 *args = call->trap.data.args, cwd = (__u64)AT_FDCWD;

	switch (call->trap.data.nr) {
	case SYS_inotify_add_watch:
		call->handle = handle_watch;
		return take_path(call, 0, cwd, args[1]);
	case SYS_rmdir:
		return take_removal(call, cwd, args[0]);
	case SYS_unlinkat:
		return take_removal(call, args[0], args[1]);
	case SYS_rename:
		return take_rename(call, (__u64[]){ cwd, args[0], cwd, args[1] }, 0);
	case SYS_renameat:
		return take_rename(call, args, 0);
	case SYS_renameat2:
		return take_rename(call, args, args[4]);
	default:
		return false;
	}
}

static void answer(const struct call *call, long result)
{
	struct seccomp_notif_resp response = { .id = call->trap.id };

	if (result == CALL_GOES_ON)
		response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
	else if (result < 0)
		response.error = (int)result;
	else
		response.val = result;
	syscall(SYS_ioctl, listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

static void *handle_call(void *context)
{
	AUTO(free) struct call *call = context;

	answer(call, call->handle(call));
	return NULL;
}

static bool is_our_thread(pid_t thread)
{
	return syscall(SYS_tgkill, getpid(), thread, 0) == 0;
}

/* Every trapped call waits for this thread, the agent's own too. So it never touches a mount. */
static void *take_calls(void *unused)
{
	listener = set_filter();
	sem_post(&filter_is_set);
	if (listener < 0)
		return unused;
	come_first();
	syscall(SYS_ioctl, listener, SET_LISTENER_FLAGS, STAY_ON_CPU);
	for (struct call *call = xmalloc(sizeof(*call));;) {
		call->trap = (struct seccomp_notif){ 0 };
		if (syscall(SYS_ioctl, listener, SECCOMP_IOCTL_NOTIF_RECV, &call->trap) < 0)
			continue;
		if (take_call(call) && !is_our_thread((pid_t)call->trap.pid) &&
		    try_thread(handle_call, call, SMALL_STACK))
			call = xmalloc(sizeof(*call));
		else
			answer(call, CALL_GOES_ON);
	}
}

void traps_set(enum files_traps wanted)
{
	if (traps)
		return;
	traps = wanted;
	sem_init(&filter_is_set, 0, 0);
	if (try_thread(take_calls, NULL, SMALL_STACK))
		sem_wait(&filter_is_set);
}
