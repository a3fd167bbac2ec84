/* A client's calls on a sandbox's jobs. */
#ifndef ESQ_SERVE_CLIENT_JOBS_H
#define ESQ_SERVE_CLIENT_JOBS_H

#include "sandbox/client.h"
#include "vm/guest/process.h"

/*
 * Starts spec, which has `detach`, and returns the id for the caller to free. It is empty if the
 * guest is too old to have jobs. After a failure, *failure says why.
 */
char *client_start_job(const struct client *client, const struct process_spec *spec,
		       enum process_failure *failure, struct err *err);

/* Both give what the caller frees. A NULL id means the newest. */
cJSON *client_list_jobs(const struct client *client, struct err *err);
cJSON *client_find_job(const struct client *client, const char *id, struct err *err);

#endif
