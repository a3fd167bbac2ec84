#ifndef ESQ_AGENT_TASKS_USAGE_H
#define ESQ_AGENT_TASKS_USAGE_H

/* usage: prints how much of its CPUs, memory and disk the guest uses, as JSON. */
int usage_task(int argc, char **argv);

#endif
