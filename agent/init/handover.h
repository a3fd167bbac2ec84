/* Giving PID 1 to the image's own init. The agent goes on beside it. */
#ifndef ESQ_AGENT_INIT_HANDOVER_H
#define ESQ_AGENT_INIT_HANDOVER_H

#include <stdbool.h>

/* Returns in a child. PID 1 waits for handover_release. Call before there are threads. */
void handover_fork(void);

/* Whether this process descends from that child. */
bool handover_done(void);

/* Has PID 1 run the init, with these variables. False with errno set. */
bool handover_release(char *const *variables);

/* Tells the init to shut the guest down. */
bool handover_ask_to_stop(void);

/* A process that the agent forks calls this, or the kernel would spare it when memory runs out. */
void handover_drop_protection(void);

#endif
