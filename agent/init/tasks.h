/* The tasks for a guest that runs its own init. */
#ifndef ESQ_AGENT_INIT_TASKS_H
#define ESQ_AGENT_INIT_TASKS_H

/*
 * init-start UP_MS QUIET_MS [NAME=VALUE...]: starts it and waits until it is up, and then until the
 * CPUs rest, each for that long at most. Prints "late" if it is not up by then.
 */
int init_start_task(int argc, char **argv);

/* init-await UP_MS: fails if it is not up by then. */
int init_await_task(int argc, char **argv);

/* init-variables NAME=VALUE...: for the services that start from now on. */
int init_variables_task(int argc, char **argv);

/* init-stop GRACE_MS: has it power off. Only if it has not by then does this go on, as shutdown. */
int init_stop_task(int argc, char **argv);

#endif
