/* A running sandbox's screen, keyboard and pointer. Any thread may call. */
#ifndef ESQ_VM_DESKTOP_DESKTOP_H
#define ESQ_VM_DESKTOP_DESKTOP_H

#include "util/json.h"
#include "vm/desktop/steps.h"
#include "vm/vm.h"

bool desktop_exists(struct vm *vm);

/* The rest are ERR_CONFLICT without a display. */
bool desktop_capture(struct vm *vm, struct screen *screen, struct err *err);

/* The pixel that the pointing device was last moved to. */
bool desktop_find_pointer(struct vm *vm, struct point *point, struct err *err);

/*
 * Does one of vm/desktop/actions.h, after any other under way, and blocks until the guest's
 * programs have read it. It is given up at once when cancel_fd is readable, and at the next point
 * with no key down when the client's socket hangs up.
 */
bool desktop_act(struct vm *vm, const char *action, const cJSON *fields, int cancel_fd, int client,
		 struct err *err);

#endif
