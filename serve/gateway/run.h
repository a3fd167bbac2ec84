/* Running the gateway that serve/gateway/gateway.h describes, and finding one that runs. */
#ifndef ESQ_SERVE_GATEWAY_RUN_H
#define ESQ_SERVE_GATEWAY_RUN_H

#include "sandbox/owner.h"

/* Sets gateway.dir, and makes the folder. Its lock is an owner's. */
bool gateway_open(struct err *err);

/* The right to be the one gateway of that folder. ERR_CONFLICT if another has it. */
struct owner *gateway_claim(struct err *err);

/* Works out what follows from the settings. gateway_run does that too. */
bool gateway_read_settings(struct err *err);

/* Serves until SIGINT, SIGTERM or SIGHUP. on_ready gets {"url", "domain"}, and may refuse. */
bool gateway_run(struct owner *owner,
		 bool (*on_ready)(struct owner *owner, const cJSON *description, struct err *err),
		 struct err *err);

/* That description of the one that runs, for the caller to free; or NULL. */
cJSON *gateway_find_running(void);

/* Blocks until it has ended. ERR_NOT_RUNNING if there is none. */
bool gateway_stop(struct err *err);

#endif
