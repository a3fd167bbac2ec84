/* The agent's other threads. */
#ifndef ESQ_AGENT_THREADS_H
#define ESQ_AGENT_THREADS_H

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

#define SMALL_STACK ((size_t)128 << 10)

/* The thread takes no signals, and nobody joins it. False with errno set. */
static inline bool try_thread(void *(*run)(void *context), void *context, size_t stack_size)
{
	pthread_attr_t attributes;
	sigset_t all, before;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, stack_size);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	errno = pthread_create(&thread, &attributes, run, context);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attributes);
	return !errno;
}

#endif
