/* Where in the guest the agent's own work runs. */
#ifndef ESQ_AGENT_CPUS_H
#define ESQ_AGENT_CPUS_H

#include <sched.h>
#include <stdbool.h>
#include <unistd.h>

/* Pins the calling thread. */
static inline bool move_to_last_cpu(void)
{
	cpu_set_t last = { 0 };

	CPU_SET((size_t)sysconf(_SC_NPROCESSORS_ONLN) - 1, &last);
	return sched_setaffinity(0, sizeof(last), &last) == 0;
}

#endif
