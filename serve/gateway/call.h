/* What a handler of the gateway knows of its request, which has been let in by now. */
#ifndef ESQ_SERVE_GATEWAY_CALL_H
#define ESQ_SERVE_GATEWAY_CALL_H

#include "sandbox/client.h"
#include "serve/gateway/records.h"
#include "serve/http/router.h"

#define ENVD_PORT 49983
#define INTERPRETER_PORT 49999
#define CALL_VARIABLES_MAX 1000

struct call {
	char *key; /* the name of the caller's API key; NULL for a call into a sandbox */
	struct sandbox_record record; /* for a call into a sandbox, or after call_find_sandbox */
	struct client *client; /* with the record. For a call into a sandbox, that runs */
	uint16_t port; /* the guest's, for a call into a sandbox; else 0 */

	/* With a backend that has run_call: the route that leads to that, and the real handler. */
	struct route route;
	route_fn *handler;

	/* The handler's, for a stream. It is freed once the reply is sent or given up. */
	void *state;
	void (*free_state)(void *state);
};

static inline struct call *call_of(const struct request *request)
{
	return request->context;
}

/* Fills the record and the client, if that sandbox is the key's. Else ERR_NO_SUCH_SANDBOX. */
bool call_find_sandbox(struct request *request, const char *id, struct err *err);

/* The hint of a sandbox that has gone with its pod. */
#define LOST_HINT "its memory and files are gone, so make a new one"

/* Rewords a failure as the SDKs know a dead sandbox. What it says of a lost one stays. */
bool err_sandbox_gone(struct err *err, const char *otherwise);

/* Fails with 501, naming a feature of E2B's that esq lacks. Returns false. */
bool refuse_feature(struct request *request, const char *feature, struct err *err);

/*
 * The body's object, or an empty one if there is no body, less its null fields. One that is not
 * among the known, unless that is NULL, is refused as a feature. The caller frees it.
 */
cJSON *call_fields(struct request *request, const char *const *known, struct err *err);

/* These leave *value as it is if the field is absent, and name the field in an error. */
bool field_int(const cJSON *object, const char *key, int64_t min, int64_t max, int64_t *value,
	       struct err *err);
bool field_bool(const cJSON *object, const char *key, bool *value, struct err *err);
bool field_string(const cJSON *object, const char *key, const char **value, struct err *err);
bool query_int(const struct request *request, const char *name, int64_t min, int64_t max,
	       int64_t *value, struct err *err);

/* Adds a copy of each of those fields that from has. */
void pick_fields(cJSON *to, const cJSON *from, const char *const *keys);

/* Lays an object of variables over env. */
bool field_env(const cJSON *object, const char *key, struct strlist *env, struct err *err);

/* Use it in place of reply_json. Frees the value, which is NULL for no body, and returns true. */
bool reply_status(struct request *request, unsigned status, cJSON *value);

/* Adds the time in RFC 3339's form. */
void json_add_time(cJSON *object, const char *key, int64_t unix_milliseconds);

/* The status for a failure of the call, and its message with the hint but with no host path. */
unsigned call_error_status(const struct request *request, const struct err *err);
char *call_error_text(const struct err *err);

#endif
