/* The task that carries out the host's file calls (mux/file_calls.h). */
#ifndef ESQ_AGENT_TASKS_FILES_TASK_H
#define ESQ_AGENT_TASKS_FILES_TASK_H

#include "agent/tasks/tasks.h"

task_fn files_task;

#endif
