/* seccomp: QEMU makes only the system calls listed here, and some only with certain arguments. */
#include "vm/qemu/confine_linux.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "util/buf.h"

#ifdef __aarch64__
#define NATIVE_CALLS AUDIT_ARCH_AARCH64
#else
#define NATIVE_CALLS AUDIT_ARCH_X86_64
#endif

#define FIRST_X32_CALL 0x40000000 /* the same calls again, under other numbers */
#define ALL_BITS UINT32_MAX
#define IOCTL_TYPE_BITS 0xff00
#define IOCTL_TYPE_KVM 0xae00
#define LEAST_FOR_HUGE_PAGES (4 * MIB)

/* A list of numbers, as two arguments. */
#define LIST(...) \
	(const uint32_t[]){ __VA_ARGS__ }, \
		sizeof((const uint32_t[]){ __VA_ARGS__ }) / sizeof(uint32_t)

/* A call that is missing gives ENOSYS, so that libraries fall back as on an older kernel. */
/* clang-format off */
static const uint32_t harmless[] = {
	/* Descriptors that it has */
	SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_pread64, SYS_pwrite64, SYS_preadv,
	SYS_pwritev, SYS_preadv2, SYS_pwritev2, SYS_lseek, SYS_close, SYS_dup, SYS_dup3, SYS_fsync,
	SYS_fdatasync, SYS_fallocate, SYS_ftruncate, SYS_fadvise64, SYS_copy_file_range,
	SYS_sendmsg, SYS_recvmsg, SYS_sendto, SYS_recvfrom, SYS_shutdown, SYS_getsockname,
	SYS_getpeername, SYS_getsockopt, SYS_setsockopt,
	/* Looking at files */
	SYS_fstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs, SYS_faccessat, SYS_readlinkat,
	SYS_getdents64, SYS_getcwd, SYS_chdir, SYS_umask,
	/* Waiting */
	SYS_futex, SYS_ppoll, SYS_pselect6, SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait,
	SYS_eventfd2, SYS_signalfd4, SYS_pipe2, SYS_timerfd_create, SYS_timerfd_settime,
	SYS_nanosleep, SYS_clock_nanosleep, SYS_sched_yield, SYS_restart_syscall,
	/* Memory */
	SYS_mmap, SYS_munmap, SYS_mprotect, SYS_mremap, SYS_msync, SYS_mincore, SYS_brk,
	SYS_memfd_create, SYS_membarrier, SYS_get_mempolicy,
	/* Its own threads and signals */
	SYS_set_tid_address, SYS_set_robust_list, SYS_rseq, SYS_exit, SYS_exit_group,
	SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigpending,
	SYS_rt_sigtimedwait, SYS_rt_sigsuspend, SYS_sigaltstack,
	/* Facts */
	SYS_getpid, SYS_getppid, SYS_gettid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid,
	SYS_getresuid, SYS_getresgid, SYS_getgroups, SYS_getpgid, SYS_getrusage, SYS_getrlimit,
	SYS_uname, SYS_sysinfo, SYS_getcpu, SYS_sched_getaffinity, SYS_sched_getparam,
	SYS_sched_getscheduler, SYS_getrandom, SYS_clock_gettime, SYS_clock_getres,
	SYS_gettimeofday,
	/* For QEMU's own start. What it runs in its place is confined as it was. */
	SYS_execve,
#ifdef __x86_64__
	/* Older forms of the above. KVM asks for the guest's vector state with arch_prctl. */
	SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_dup2, SYS_pipe, SYS_poll, SYS_select,
	SYS_epoll_wait, SYS_time, SYS_getpgrp, SYS_arch_prctl,
#endif
};
/* clang-format on */

static void emit(struct buf *filter, uint16_t code, uint32_t value, uint8_t skip_if_true,
		 uint8_t skip_if_false)
{
	const struct sock_filter step = { code, skip_if_true, skip_if_false, value };

	buf_add(filter, &step, sizeof(step));
}

/* Of an argument this loads the low half, which is all that the kernel reads of those below. */
static void load(struct buf *filter, size_t offset)
{
	emit(filter, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset, 0, 0);
}

static void load_call(struct buf *filter)
{
	load(filter, offsetof(struct seccomp_data, nr));
}

static void answer(struct buf *filter, uint32_t verdict)
{
	emit(filter, BPF_RET | BPF_K, verdict, 0, 0);
}

/* Takes count + 1 steps, and goes on if the loaded value is none of these. */
static void answer_any_of(struct buf *filter, uint32_t verdict, const uint32_t *values,
			  size_t count)
{
	for (size_t i = 0; i < count; i++)
		emit(filter, BPF_JMP | BPF_JEQ | BPF_K, values[i], (uint8_t)(count - 1 - i),
		     i + 1 == count);
	answer(filter, verdict);
}

static void allow(struct buf *filter, const uint32_t *calls, size_t count)
{
	answer_any_of(filter, SECCOMP_RET_ALLOW, calls, count);
}

static void refuse(struct buf *filter, int error, const uint32_t *calls, size_t count)
{
	answer_any_of(filter, SECCOMP_RET_ERRNO | (uint32_t)error, calls, count);
}

/* Allows the call if those bits of that argument have one of the values. */
static void allow_if(struct buf *filter, uint32_t call, size_t argument, uint32_t bits,
		     const uint32_t *values, size_t count)
{
	emit(filter, BPF_JMP | BPF_JEQ | BPF_K, call, 0, (uint8_t)(count + 4));
	load(filter, offsetof(struct seccomp_data, args) + argument * sizeof(uint64_t));
	emit(filter, BPF_ALU | BPF_AND | BPF_K, bits, 0, 0);
	allow(filter, values, count);
	load_call(filter);
}

/* Before its third version, Landlock lets a file that may only be read be truncated on opening. */
static void allow_opening(struct buf *filter, uint32_t call, size_t flags_argument)
{
	allow_if(filter, call, flags_argument, O_ACCMODE | O_TRUNC,
		 LIST(O_RDONLY, O_WRONLY, O_RDWR, O_WRONLY | O_TRUNC, O_RDWR | O_TRUNC));
}

/*
 * This is for thrift, not safety. QEMU asks for huge pages even for ranges that it hardly uses,
 * such as the 2 MiB for its ACPI tables, and does without them if it is refused.
 */
static void add_memory_advice(struct buf *filter)
{
	const size_t length = offsetof(struct seccomp_data, args[1]);

	emit(filter, BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 0, 8);
	load(filter, offsetof(struct seccomp_data, args[2]));
	emit(filter, BPF_JMP | BPF_JEQ | BPF_K, MADV_HUGEPAGE, 0, 5);
	load(filter, length + sizeof(uint32_t));
	emit(filter, BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 3);
	load(filter, length);
	emit(filter, BPF_JMP | BPF_JGE | BPF_K, LEAST_FOR_HUGE_PAGES, 1, 0);
	answer(filter, SECCOMP_RET_ERRNO | EINVAL);
	answer(filter, SECCOMP_RET_ALLOW);
}

static void add_files(struct buf *filter, bool kvm)
{
	if (kvm)
		allow_if(filter, SYS_ioctl, 1, IOCTL_TYPE_BITS, LIST(IOCTL_TYPE_KVM));
	allow_if(filter, SYS_ioctl, 1, ALL_BITS, LIST(FIONREAD, FIONBIO, FIOCLEX));
	refuse(filter, ENOTTY, LIST(SYS_ioctl));
	allow_opening(filter, SYS_openat, 2);
#ifdef SYS_open
	allow_opening(filter, SYS_open, 1);
#endif

	/* Not F_SETOWN, which aims a signal at any process. */
	allow_if(filter, SYS_fcntl, 1, ALL_BITS,
		 LIST(F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_DUPFD, F_DUPFD_CLOEXEC, F_OFD_GETLK,
		      F_GET_SEALS, F_ADD_SEALS));
}

static void add_processes(struct buf *filter, bool script)
{
	const uint32_t self = (uint32_t)getpid();
	const uint32_t namespaces = CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC |
				    CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET;

	/* The arguments of clone3 are out of a filter's sight; without it, libc uses clone. */
	allow_if(filter, SYS_clone, 0, namespaces | CLONE_THREAD, LIST(CLONE_THREAD));
	allow_if(filter, SYS_tgkill, 0, ALL_BITS, LIST(self));
	allow_if(filter, SYS_kill, 0, ALL_BITS, LIST(self));
#ifndef __GLIBC__
	/* Under KVM this signal wakes a CPU, and musl names no process when it sends one. */
	allow_if(filter, SYS_tkill, 1, ALL_BITS, LIST(SIGUSR1));
#endif
	allow_if(filter, SYS_prlimit64, 0, ALL_BITS, LIST(0));

	/* It can neither outlive its owner nor hide its memory from it. */
	allow_if(filter, SYS_prctl, 0, ALL_BITS,
		 LIST(PR_SET_NAME, PR_GET_NAME, PR_SET_TIMERSLACK, PR_CAPBSET_READ));
	if (!script)
		return;

	/* The id of a child is not known yet, so only Landlock limits where its signals go. */
	allow_if(filter, SYS_clone, 0, namespaces | CLONE_PARENT, LIST(0));
	allow(filter, LIST(SYS_wait4, SYS_waitid, SYS_tgkill, SYS_kill));
#ifdef SYS_vfork
	allow(filter, LIST(SYS_vfork, SYS_fork));
#endif
}

static void begin_filter(struct buf *filter)
{
	load(filter, offsetof(struct seccomp_data, arch));
	emit(filter, BPF_JMP | BPF_JEQ | BPF_K, NATIVE_CALLS, 1, 0);
	answer(filter, SECCOMP_RET_ERRNO | ENOSYS);
	load_call(filter);
}

static void build_filter(struct buf *filter, bool script, const struct grants *grants)
{
	begin_filter(filter);
	allow(filter, harmless, ARRAY_SIZE(harmless));
	add_memory_advice(filter);
	add_files(filter, grants->flags & GRANT_KVM);
	add_processes(filter, script);

	/* For its owner (vm/qemu/dirty_pages.h). Without the ioctls, it is of no use to QEMU. */
	allow_if(filter, SYS_userfaultfd, 0, ALL_BITS, LIST(QEMU_USERFAULTFD_FLAGS));

	/* Its unix sockets are connected already, and it can make no other. */
	if (grants->flags & GRANT_NETWORK) {
		allow_if(filter, SYS_socket, 0, ALL_BITS, LIST(AF_INET));
		allow(filter, LIST(SYS_connect));
	}
	refuse(filter, EPERM,
	       LIST(SYS_socket, SYS_clone, SYS_kill, SYS_tgkill, SYS_openat, SYS_fcntl, SYS_prctl));
	answer(filter, SECCOMP_RET_ERRNO | ENOSYS);
}

bool seccomp_is_available(void)
{
	return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL) < 0 && errno == EFAULT;
}

static bool install(const struct buf *filter, unsigned flags)
{
	const struct sock_fprog program = { (unsigned short)(filter->len /
							     sizeof(struct sock_filter)),
					    (struct sock_filter *)filter->data };

	/* Without that flag, kernels before 5.16 slow a filtered process's speculation. */
	return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags | SECCOMP_FILTER_FLAG_SPEC_ALLOW,
		       &program) == 0 ||
	       (errno == EINVAL &&
		syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) == 0);
}

bool seccomp_apply(bool script, const struct grants *grants)
{
	AUTO(buf_release) struct buf filter = { 0 };

	build_filter(&filter, script, grants);
	return install(&filter, 0);
}

/* Landlock does not judge a connection to a unix socket, such as another sandbox's. */
bool seccomp_apply_to_owner(void)
{
	AUTO(buf_release) struct buf filter = { 0 };

	begin_filter(&filter);
	emit(&filter, BPF_JMP | BPF_JGE | BPF_K, FIRST_X32_CALL, 0, 1);
	answer(&filter, SECCOMP_RET_ERRNO | ENOSYS);
	allow_if(&filter, SYS_socket, 0, ALL_BITS, LIST(AF_INET, AF_INET6, AF_NETLINK));
	refuse(&filter, EPERM, LIST(SYS_socket, SYS_io_uring_setup));
	answer(&filter, SECCOMP_RET_ALLOW);
	return install(&filter, SECCOMP_FILTER_FLAG_TSYNC);
}
