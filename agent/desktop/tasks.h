/* The tasks of a VM that has a display. */
#ifndef ESQ_AGENT_DESKTOP_TASKS_H
#define ESQ_AGENT_DESKTOP_TASKS_H

#include "agent/tasks/tasks.h"

/* raise-display MODULE: loads that driver of the screen, and those of the keyboard and pointer. */
task_fn raise_display_task;

/* input: plays the steps on stdin (mux/input.h). */
task_fn input_task;

/* pointer-position: writes a struct tablet_position. */
task_fn pointer_position_task;

#endif
