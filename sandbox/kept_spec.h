/*
 * A confined owner can write its own folder, so its spec there proves nothing. The gateway keeps
 * the true one outside, and every start takes that.
 */
#ifndef ESQ_SANDBOX_KEPT_SPEC_H
#define ESQ_SANDBOX_KEPT_SPEC_H

#include "sandbox/spec.h"

bool kept_spec_write(const struct sandbox_spec *spec, const char *name, struct err *err);

/* Fills an empty spec. */
bool kept_spec_read(struct sandbox_spec *spec, const char *name, struct err *err);
void kept_spec_remove(const char *name);

/* For the holder of the lock: puts it in the sandbox's folder, if there is one of that name. */
bool kept_spec_restore(const char *name, const char *home, struct err *err);

#endif
