/* A command as /exec and /exec/ws describe it. No I/O. */
#ifndef ESQ_SERVE_API_EXEC_REQUEST_H
#define ESQ_SERVE_API_EXEC_REQUEST_H

#include "util/json.h"
#include "vm/vm.h"

#define EXEC_MAX_COMMAND (64 * KIB)
#define EXEC_MAX_CWD (4 * KIB)
#define EXEC_MAX_STDIN (32 * KIB)
#define EXEC_MAX_VARIABLES 128
#define EXEC_MAX_ENV_BYTES (32 * KIB)
#define EXEC_MAX_TIMEOUT_MS 300000
#define EXEC_MAX_OUTPUT (16 * MIB)

enum exec_form {
	EXEC_BUFFERED, /* the body of POST /exec, where stdin is the input */
	EXEC_STREAMED, /* a `start` message, where stdin says whether input will follow */
};

struct exec_request {
	const char *command; /* these two point into the JSON value */
	const char *cwd; /* NULL for the default */
	struct strlist env;
	struct buf input;
	bool pipe_stdin;
	bool refuse_if_busy;
	int64_t timeout_ms;
	int64_t max_output;
};

/* Fills a zeroed request, which must be released even after a failure. */
bool exec_request_parse(struct exec_request *exec, const cJSON *object, enum exec_form form,
			struct err *err);
void exec_request_release(struct exec_request *exec);
#define auto_exec_request_release exec_request_release

struct process *exec_request_spawn(const struct exec_request *exec, struct vm *vm, struct err *err);

/* Appends NAME=VALUE for each member of a JSON object, within the limits above. */
bool exec_env_parse(struct strlist *env, const cJSON *object, const char *field, struct err *err);

#endif
