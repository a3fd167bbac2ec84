/* The parameters of process/start. No I/O. */
#ifndef ESQ_SERVE_CODEX_START_H
#define ESQ_SERVE_CODEX_START_H

#include "serve/api/params.h"
#include "util/strlist.h"
#include "vm/guest/process.h"

/* A spec, and what it points to besides the parameters. */
struct codex_start {
	const char *process_id;
	struct process_spec spec;
	struct strlist argv, env;
	char *cwd;
};

/* Fills a zeroed start, which must be released even after a failure. */
bool codex_start_parse(struct codex_start *start, struct params *params,
		       const struct strlist *guest_env);
void codex_start_release(struct codex_start *start);
#define auto_codex_start_release codex_start_release

#endif
