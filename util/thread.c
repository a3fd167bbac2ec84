#include "util/thread.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

#include "util/clock.h"

bool thread_create(pthread_t *thread, void *(*run)(void *context), void *context, struct err *err)
{
	sigset_t all, before;
	pthread_attr_t attributes;
	pthread_t detached;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
	if (!thread)
		pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	int error = pthread_create(thread ? thread : &detached, &attributes, run, context);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attributes);
	if (!error)
		return true;
	err_sys(err, error, "cannot start a thread");
	err->kind = ERR_BUSY;
	return err_hint(err, "end some programs, or raise the limit on processes (ulimit -u)");
}

pthread_t thread_start(void *(*run)(void *context), void *context)
{
	pthread_t thread;
	struct err err;

	if (!thread_create(&thread, run, context, &err)) {
		fprintf(stderr, "esq: %s\n", err.message);
		abort();
	}
	return thread;
}

struct share_out {
	size_t count;
	void (*work)(size_t index, void *context);
	void *context;
	atomic_size_t next;
};

static void *take_share(void *context)
{
	struct share_out *all = context;

	for (size_t index; (index = all->next++) < all->count;)
		all->work(index, all->context);
	return NULL;
}

void thread_for_each(size_t count, void (*work)(size_t index, void *context), void *context)
{
	struct share_out all = { count, work, context };
	size_t width = MIN(count, (size_t)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1) + 1), started = 0;
	AUTO(free) pthread_t *threads = xcalloc(width + 1, sizeof(*threads));

	while (started + 1 < width &&
	       thread_create(&threads[started], take_share, &all, &(struct err){ 0 }))
		started++;
	take_share(&all);
	while (started)
		pthread_join(threads[--started], NULL);
}

void monitor_init(struct monitor *monitor)
{
	pthread_mutex_init(&monitor->mutex, NULL);
	pthread_cond_init(&monitor->changed, NULL);
}

void monitor_destroy(struct monitor *monitor)
{
	pthread_cond_destroy(&monitor->changed);
	pthread_mutex_destroy(&monitor->mutex);
}

bool monitor_wait(struct monitor *monitor, int64_t deadline)
{
	int left = ms_until(deadline);

	if (left < 0)
		return pthread_cond_wait(&monitor->changed, &monitor->mutex) == 0;
	if (left == 0)
		return false;

	/* Only the wall clock is portable here. If it jumps, the caller's loop comes round again.
	 */
	int64_t until = clock_ns(CLOCK_REALTIME) + left * NS_PER_MS;
	struct timespec time = { .tv_sec = until / NS_PER_S, .tv_nsec = until % NS_PER_S };

	pthread_cond_timedwait(&monitor->changed, &monitor->mutex, &time);
	return true;
}
