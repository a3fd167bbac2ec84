/* Reads the messages of E2B's process service. No I/O. */
#ifndef ESQ_SERVE_GATEWAY_ENVD_PROCESS_MESSAGES_H
#define ESQ_SERVE_GATEWAY_ENVD_PROCESS_MESSAGES_H

#include "util/json.h"
#include "vm/guest/process.h"

/* Of one message. It holds the longest command that Linux takes, or a piece of input. */
#define PROCESS_MESSAGE_MAX (16 * MIB)

/* A spec for JOB_RUN, and the strings that it points to. Zero is empty. */
struct start_request {
	struct process_spec spec;
	struct strlist argv, env;
	char *cwd, *tag, *note;
};

/*
 * The message's variables are laid over those that request->env holds, and workdir, which may be
 * NULL, stands in for a missing cwd. Release the request after a failure too.
 */
bool start_request_parse(struct start_request *request, const cJSON *message, const char *workdir,
			 struct err *err);
void start_request_release(struct start_request *request);
#define auto_start_request_release start_request_release

/* One of the jobs of client_list_jobs, as List gives it. */
cJSON *process_info_of_job(const cJSON *job);

/* Each reads one field of the message: process, input, pty or signal. */
char *read_job_name(const cJSON *message, struct err *err);
bool read_input(const cJSON *message, struct buf *bytes, struct err *err);
bool read_terminal_size(const cJSON *message, struct process_spec *spec, struct err *err);
bool read_signal(const cJSON *message, enum guest_signal *signal, struct err *err);

#endif
