/* The task that serves one of E2B's file calls: see mux/envd_files.h. */
#ifndef ESQ_AGENT_TASKS_ENVD_TASK_H
#define ESQ_AGENT_TASKS_ENVD_TASK_H

int envd_files_task(int argc, char **argv);

#endif
