/* Where in the guest the agent's own work runs, and how soon. */
#ifndef ESQ_AGENT_CPUS_H
#define ESQ_AGENT_CPUS_H

#include <sched.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Keeps the calling thread there. */
static inline bool move_to_last_cpu(void)
{
	cpu_set_t last = { 0 };

	CPU_SET((size_t)sysconf(_SC_NPROCESSORS_ONLN) - 1, &last);
	return sched_setaffinity(0, sizeof(last), &last) == 0;
}

/* Lets the calling thread run ahead of busy programs. Its children stay ordinary. */
static inline void come_first(void)
{
	setpriority(PRIO_PROCESS, (id_t)gettid(), -20);
	syscall(SYS_sched_setscheduler, 0, SCHED_OTHER | SCHED_RESET_ON_FORK,
		&(struct sched_param){ 0 });
}

/* An emulator that runs all CPUs on one thread goes on to the next. Otherwise this does nothing. */
static inline void give_way(void)
{
#ifdef __x86_64__
	__asm__ volatile("pause");
#else
	__asm__ volatile("yield");
#endif
}

#endif
