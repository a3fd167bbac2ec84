/* Threads, and a lock with a condition to wait for. */
#ifndef ESQ_UTIL_THREAD_H
#define ESQ_UTIL_THREAD_H

#include <pthread.h>

#include "util/err.h"

/* What Linux usually gives, and so what is tested. macOS would give 512 KiB. */
#define THREAD_STACK_BYTES (8 << 20)

/* The thread takes no signals. With a NULL thread it is detached. A failure is ERR_BUSY. */
bool thread_create(pthread_t *thread, void *(*run)(void *context), void *context, struct err *err);

/* The same, but a failure ends the program, so it is not for what a guest or a client can cause. */
pthread_t thread_start(void *(*run)(void *context), void *context);

/* Calls work for each index below count, on about a thread for each CPU, and waits for all. */
void thread_for_each(size_t count, void (*work)(size_t index, void *context), void *context);

struct monitor {
	pthread_mutex_t mutex;
	pthread_cond_t changed;
};

void monitor_init(struct monitor *monitor);
void monitor_destroy(struct monitor *monitor);

static inline void monitor_enter(struct monitor *monitor)
{
	pthread_mutex_lock(&monitor->mutex);
}

static inline void monitor_leave(struct monitor *monitor)
{
	pthread_mutex_unlock(&monitor->mutex);
}

static inline void monitor_notify(struct monitor *monitor)
{
	pthread_cond_broadcast(&monitor->changed);
}

/* Call inside the monitor, in a loop. False once the deadline (util/clock.h) has passed. */
bool monitor_wait(struct monitor *monitor, int64_t deadline);

#endif
