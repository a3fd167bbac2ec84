/*
 * The disk of an unnamed sandbox outlives its owner for as long as it may hold the only copy of the
 * work in a copy-on-write mount. It then becomes a stopped, named sandbox.
 */
#ifndef ESQ_SANDBOX_RESCUE_H
#define ESQ_SANDBOX_RESCUE_H

#include "sandbox/spec.h"
#include "vm/vm.h"

/*
 * Call before the first command runs in a sandbox that has a home. Writes all that a rescue needs,
 * so that one works after a crash, on a full disk and without the cache.
 */
bool rescue_prepare(struct vm *vm, const struct sandbox_spec *spec, const char *home,
		    struct err *err);

/* Call after a change to the spec, so that what was hidden since the start stays hidden. */
bool rescue_keep_patterns(const struct sandbox_spec *spec, const char *home, struct err *err);

/* Call once the work is safe elsewhere. */
void rescue_cancel(const char *home);

bool rescue_is_due(const char *home);

/* The name that the sandbox is to get. The caller frees it. */
char *rescue_name(const char *home);

/*
 * Moves the home, whose VM has ended, among the named sandboxes, and leaves a notice beside where
 * it was. Hold the owner_guard of that folder. It may be repeated after a failure or a kill.
 */
bool rescue_adopt(const char *home, struct err *err);

/* Whether a name in that folder is a notice's. */
bool rescue_is_notice(const char *name);

/* Removes the notice, under the same guard, and tells the user of its sandbox. */
void rescue_tell(const char *notice);

#endif
