/*
 * Reads the members of a JSON object, where null is the same as absent.
 * The first fault is kept in err, so a caller reads them all and then looks at `failed`.
 */
#ifndef ESQ_SERVE_API_PARAMS_H
#define ESQ_SERVE_API_PARAMS_H

#include "util/json.h"
#include "util/strlist.h"

struct params {
	const cJSON *object; /* may be NULL */
	struct err *err;
	bool failed;
	struct strlist *asked; /* gets each key that is looked up; may be NULL */
};

/* As a fallback, this makes the member required. */
#define REQUIRED (-1)

/* NULL for a member that is absent or null. */
const cJSON *params_get(const struct params *params, const char *key);

/* Records "KEY must ..." as ERR_INVALID, unless there is a fault already. Returns false. */
bool params_fault(struct params *params, const char *key, const char *format, ...) PRINTF(3, 4);

bool params_bool(struct params *params, const char *key, int fallback);
int64_t params_int(struct params *params, const char *key, int64_t max, int64_t fallback);

/* A required string of 1 to max characters; "" after a fault. */
const char *params_name(struct params *params, const char *key, size_t max);

/* Appends the bytes of a required base64 string. */
void params_base64(struct params *params, const char *key, struct buf *out);

/* The path of a required file URI, for the caller to free; NULL after a fault. */
char *params_uri(struct params *params, const char *key);

/* Refuses a key that has not been looked up, if `asked` keeps track. */
void params_check_rest(struct params *params);

/* Refuses a `sandbox` that asks for anything: the VM is the only one there is. */
void params_check_sandbox(struct params *params);

/* Adds data to an object in base64. */
void json_add_base64(cJSON *object, const char *key, const void *data, size_t len);

size_t character_count(const char *text);

#endif
