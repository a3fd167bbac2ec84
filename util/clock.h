/* Clocks and deadlines. Needs only libc. */
#ifndef ESQ_UTIL_CLOCK_H
#define ESQ_UTIL_CLOCK_H

#include <limits.h>
#include <stdint.h>
#include <time.h>

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)
#define NO_DEADLINE INT64_MAX

static inline int64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

/* Monotonic milliseconds. A deadline is a value of this clock. */
static inline int64_t now_ms(void)
{
	return clock_ns(CLOCK_MONOTONIC) / NS_PER_MS;
}

/* A timeout for poll: 0 once the deadline has passed, -1 for NO_DEADLINE. */
static inline int ms_until(int64_t deadline)
{
	if (deadline == NO_DEADLINE)
		return -1;

	int64_t left = deadline - now_ms();

	return left < 0 ? 0 : left > INT_MAX ? INT_MAX : (int)left;
}

#endif
