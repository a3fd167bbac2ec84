/* Reads the actions that clients ask for, as docs/desktop.md lists them. No I/O. */
#ifndef ESQ_VM_DESKTOP_ACTIONS_H
#define ESQ_VM_DESKTOP_ACTIONS_H

#include "util/json.h"
#include "vm/desktop/steps.h"

#define ACTION_MAX_TEXT 32768
#define ACTION_MAX_COUNT 100

/* Whether steps->screen has to be set for an action with these fields. */
bool action_needs_screen(const cJSON *fields);

/* Adds all of the action's steps, which end settled. ERR_NOT_FOUND for an unknown name. */
bool action_plan(const char *name, const cJSON *fields, struct steps *steps, struct err *err);

#endif
