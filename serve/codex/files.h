/* The fs/ methods of one Codex connection. They take effect in the order that they came. */
#ifndef ESQ_SERVE_CODEX_FILES_H
#define ESQ_SERVE_CODEX_FILES_H

#include "serve/codex/rpc.h"
#include "vm/vm.h"

struct codex_files;

struct codex_files *codex_files_new(struct websocket *ws, struct vm *vm);
void codex_files_free(struct codex_files *files);

/* name is what follows "fs/". False, and no answer, if there is no such method. */
bool codex_files_call(struct codex_files *files, const char *name,
		      const struct rpc_request *request);

/* Whether so much is queued that the client should wait. */
bool codex_files_full(const struct codex_files *files);

void codex_files_run(struct codex_files *files);

/* Appends up to PROCESS_POLL_FDS entries, and returns a deadline. */
int64_t codex_files_poll_setup(struct codex_files *files, struct pollfd *fds, size_t *count);

#endif
