/* esq's own templates, which all keys share. Each is built when it is first asked for. */
#ifndef ESQ_SERVE_GATEWAY_TEMPLATES_BUILTIN_H
#define ESQ_SERVE_GATEWAY_TEMPLATES_BUILTIN_H

#include "util/err.h"

#define BASE_TEMPLATE "base"
#define INTERPRETER_TEMPLATE "code-interpreter-v1"

/* The SDKs give up after a minute, and would then not say why. */
#define BUILTIN_WAIT_MS 50000

bool builtin_exists(const char *name);

/*
 * Returns the folder of its build, which is ready, for the caller to free. A builder waits for that
 * and reports its progress. The gateway fails with ERR_BUSY after BUILTIN_WAIT_MS.
 */
char *builtin_ensure(const char *name, bool in_builder, struct err *err);

#endif
