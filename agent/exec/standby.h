/*
 * Keeps the main loop going through a call that may block for ever. The loop's thread makes the
 * call itself, as a handover costs too much under emulation. If it is not back soon, a spare thread
 * runs the loop from its top, and the first one becomes a spare once it is back.
 */
#ifndef ESQ_AGENT_EXEC_STANDBY_H
#define ESQ_AGENT_EXEC_STANDBY_H

#include <stdatomic.h>

#include "mux/pollset.h"

/* The loop keeps no state of its own on the stack, and never returns. */
_Noreturn void standby_run(void (*loop)(void));

/* Starts the first spare. Until then, calls are plain calls. */
void standby_start(void);

/*
 * Returns only if this thread still runs the loop, so the loop's state must be whole at the call.
 * `busy`, if any, is true until the call is over.
 */
void standby_call(void (*call)(void *context), void *context, atomic_bool *busy);

/* The poll then ends at once after a takeover, and whenever a late call is over. */
void standby_watch(struct pollset *set);

/* After each poll, before any `busy` is read. */
void standby_take_news(const struct pollset *set);

#endif
