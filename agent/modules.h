/* The kernel modules on the image's disk. */
#ifndef ESQ_AGENT_MODULES_H
#define ESQ_AGENT_MODULES_H

/* Loads it with those that it needs, unless it is loaded. Look for its device afterwards. */
void module_load(const char *module);

/*
 * From now on, a module is loaded when a program first needs it, as on a system with modprobe and
 * udev. Call it in the process that stays the agent.
 */
void modules_load_on_demand(void);

/* The main function when the kernel runs the agent as its modprobe. */
int modules_answer_kernel(int argc, char **argv);

#endif
