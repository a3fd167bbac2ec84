/* The guest's side of esq cp. The tree (mux/tree.h) is on stdout or stdin. */
#ifndef ESQ_AGENT_COPY_TASKS_H
#define ESQ_AGENT_COPY_TASKS_H

#include "agent/tasks.h"

task_fn send_tree_task; /* SOURCE */
task_fn receive_tree_task; /* SOURCE DESTINATION */

#endif
