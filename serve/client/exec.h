/* A client of /exec/ws, which works with any External Sandbox server. */
#ifndef ESQ_SERVE_CLIENT_EXEC_H
#define ESQ_SERVE_CLIENT_EXEC_H

#include "serve/client/streams.h"

/*
 * Runs a shell command with the spec's cwd, env, pipe_stdin, timeout_ms (which must not be 0) and
 * max_output. The protocol has only one signal, so each of them kills. Anything that it does not
 * provide for arrives as PROCESS_FAILED.
 */
struct process *client_exec(const struct client *client, const char *command,
			    const struct process_spec *spec, struct err *err);

#endif
