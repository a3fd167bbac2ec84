/* Allocation that cannot fail, descriptors, and cleanup at the end of a scope. Needs only libc. */
#ifndef ESQ_UTIL_MEM_H
#define ESQ_UTIL_MEM_H

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(format_index, first_arg) __attribute__((format(printf, format_index, first_arg)))
#ifndef MIN
#define MIN(a, b) (((a) < (b)) ? (a) : (b))
#define MAX(a, b) (((a) > (b)) ? (a) : (b))
#endif

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

/* These end the program when memory runs out, and never return NULL. */
#define ALLOCATES __attribute__((returns_nonnull, warn_unused_result))
ALLOCATES void *xmalloc(size_t size);
ALLOCATES void *xcalloc(size_t count, size_t size);
ALLOCATES void *xreallocarray(void *old, size_t count, size_t size);
ALLOCATES char *xstrdup(const char *text);
ALLOCATES char *xstrndup(const char *text, size_t max);
ALLOCATES char *xasprintf(const char *format, ...) PRINTF(1, 2);
ALLOCATES char *xvasprintf(const char *format, va_list args) PRINTF(1, 0);

/*
 * `AUTO(fn) type name = ...;` calls fn on the variable when its scope ends, keeping errno. That
 * may be its only use, as for a lock, which clang would warn of.
 */
#define AUTO(fn) __attribute__((cleanup(auto_##fn), unused))

/* Enables AUTO(fn) for a pointer that fn releases. */
#define DEFINE_AUTO(fn, type) \
	static inline void auto_##fn(__typeof__(type) *variable) \
	{ \
		int saved = errno; \
		if (*variable) \
			fn(*variable); \
		errno = saved; \
	}

static inline void auto_free(void *variable)
{
	free(*(void **)variable);
}

/* Closes *fd unless it is negative, and leaves -1 behind. */
static inline void close_fd(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}
#define auto_close close_fd

/* Whether a read or write with this result only has to be tried later. */
static inline bool will_retry(ssize_t result)
{
	return result < 0 && (errno == EAGAIN || errno == EINTR);
}

/* Move a value out of an AUTO variable, so that it outlives the scope. */
static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

#define take_ptr(variable) \
	__extension__({ \
		__typeof__(*(variable)) taken_ = *(variable); \
		*(variable) = NULL; \
		taken_; \
	})

#endif
