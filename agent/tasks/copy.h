/* The guest's side of esq cp. The tree (mux/tree.h) is on stdout or stdin. */
#ifndef ESQ_AGENT_TASKS_COPY_H
#define ESQ_AGENT_TASKS_COPY_H

#include "agent/tasks/tasks.h"

task_fn send_tree_task; /* SOURCE */
task_fn receive_tree_task; /* SOURCE DESTINATION */

#endif
