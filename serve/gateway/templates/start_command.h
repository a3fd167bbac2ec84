/* Runs a template's start command as a job, and its ready command until that succeeds. */
#ifndef ESQ_SERVE_GATEWAY_TEMPLATES_START_COMMAND_H
#define ESQ_SERVE_GATEWAY_TEMPLATES_START_COMMAND_H

#include "util/json.h"
#include "vm/guest/process.h"

#define READY_TIMEOUT_MS (600 * 1000)

struct start_command {
	const cJSON *outcome; /* a build's, which has the commands, the user and the directory */
	const char *const *env; /* may be NULL */
	bool shows_output; /* as notes */

	/* Such as vm_spawn or client_spawn. */
	struct process *(*spawn)(void *guest, const struct process_spec *spec, struct err *err);
	void *guest;
};

bool start_command_exists(const cJSON *outcome);
bool start_command_run(const struct start_command *start, struct err *err);

#endif
