/* The tasks of mux/cow.h. */
#ifndef ESQ_AGENT_COW_TASKS_H
#define ESQ_AGENT_COW_TASKS_H

#include "agent/tasks/tasks.h"

task_fn cow_list_task, cow_read_task, cow_settle_task, cow_discard_task;

#endif
