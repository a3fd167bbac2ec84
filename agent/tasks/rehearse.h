#ifndef ESQ_AGENT_TASKS_REHEARSE_H
#define ESQ_AGENT_TASKS_REHEARSE_H

/* Leaves a process on the last CPU that runs `true` as soon as a snapshot of it is restored. */
int rehearse_task(int argc, char **argv);

#endif
