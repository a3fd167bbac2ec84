/*
 * Tasks are small programs built into the agent, so that they work in any image. The host starts
 * one like a command: it runs as root in a process of its own, with the usual three descriptors,
 * and may block. It returns its exit status, and says why it failed on stderr.
 */
#ifndef ESQ_AGENT_TASKS_TASKS_H
#define ESQ_AGENT_TASKS_TASKS_H

typedef int task_fn(int argc, char **argv);

/* NULL if this agent has no such task. Checkpoints hold old agents, so tasks are only added. */
task_fn *task_find(const char *name);

#endif
