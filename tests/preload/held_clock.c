/*
 * Preloaded, this stops the monotonic clock, and has waits end by it, so that a test can move time
 * on. ESQ_TEST_CLOCK names a file of one int64: the time in nanoseconds.
 */
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/preload/shared_file.h"
#include "util/clock.h"

/* A wait below this is a pause between tries, which no test ends. It takes real time. */
#define BRIEF_MS 500
#define SLICE_MS 20

static _Atomic int64_t *held;

/* What the thread last read. Its next wait counts from there, even if the time has moved since. */
static _Thread_local int64_t held_seen, wall_seen;

__attribute__((constructor)) static void attach(void)
{
	held = map_shared_file("ESQ_TEST_CLOCK", sizeof(*held));
}

static struct timespec to_timespec(int64_t ns)
{
	return (struct timespec){ .tv_sec = ns / NS_PER_S, .tv_nsec = ns % NS_PER_S };
}

static int64_t to_ns(const struct timespec *time)
{
	return time->tv_sec * NS_PER_S + time->tv_nsec;
}

static int real_wait(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t until)
{
	const struct timespec time = to_timespec(until);
	/* On x86-64, glibc before 2.36 gives dlsym an older kind of condition. */
	__typeof__(pthread_cond_timedwait) *next =
		dlvsym(RTLD_NEXT, "pthread_cond_timedwait", "GLIBC_2.3.2");

	if (!next)
		next = dlsym(RTLD_NEXT, "pthread_cond_timedwait");
	return next(cond, mutex, &time);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */
int clock_gettime(clockid_t clock, struct timespec *now)
{
	if (held && (clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_RAW ||
		     clock == CLOCK_MONOTONIC_COARSE)) {
		held_seen = *held;
		*now = to_timespec(held_seen);
		return 0;
	}

	/* Not through dlsym, since a sanitizer's allocator asks the time too. */
	int result = (int)syscall(SYS_clock_gettime, clock, now);

	if (clock == CLOCK_REALTIME)
		wall_seen = to_ns(now);
	return result;
}

int poll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
	__typeof__(poll) *next = dlsym(RTLD_NEXT, "poll");

	if (!held || !count || timeout_ms < BRIEF_MS)
		return next(fds, count, timeout_ms);

	int64_t until = (held_seen ? held_seen : *held) + timeout_ms * NS_PER_MS;
	int ready;

	held_seen = 0;
	while ((ready = next(fds, count, SLICE_MS)) == 0 && *held < until)
		;
	return ready;
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): poll, if fortified */
int __poll_chk(struct pollfd *fds, nfds_t count, int timeout_ms, size_t size);
int __poll_chk(struct pollfd *fds, nfds_t count, int timeout_ms, size_t size)
{
	(void)size;
	return poll(fds, count, timeout_ms);
}

/* The caller looks at the clock after each wake-up, so a brief wait has to move it. */
int pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex,
			   const struct timespec *until)
{
	int64_t length = to_ns(until) - wall_seen;

	if (held && length >= BRIEF_MS * NS_PER_MS) {
		real_wait(cond, mutex, wall_seen + SLICE_MS * NS_PER_MS);
		return 0;
	}

	int error = real_wait(cond, mutex, to_ns(until));

	if (held && error == ETIMEDOUT)
		*held += length;
	return error;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
