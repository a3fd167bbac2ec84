/*
 * What the gateway knows of each of its sandboxes, beyond the spec: one file each, out of reach of
 * the sandbox's owner. The id is also the sandbox's name. Any thread may call.
 */
#ifndef ESQ_SERVE_GATEWAY_RECORDS_H
#define ESQ_SERVE_GATEWAY_RECORDS_H

#include "util/json.h"

#define RECORD_ID_LENGTH 21

/* It owns all that it points to. Times are Unix milliseconds. */
struct sandbox_record {
	char *id;
	char *key; /* the name of the API key that it belongs to */
	char *template_id, *alias;
	char *user; /* the default one; NULL for the image's */
	char *workdir; /* of commands; NULL for their user's home */
	struct strlist env; /* NAME=VALUE: the template's, and the caller's over them */
	cJSON *metadata; /* an object of strings, or NULL */
	cJSON *network; /* as the caller gave it, or NULL */
	cJSON *place; /* only on Kubernetes; see kubernetes/placement.h */
	int64_t cpus, memory_mib, disk_mib;
	int64_t started_at, end_at;
	int64_t paused_at; /* 0 unless the gateway has paused it */
	bool unsettled; /* a pause or a resume has begun, so only its owner's life tells which it is
			 */
	int64_t retention_ms; /* how long it is kept while paused; 0 for ever */
	bool no_internet, private_ports;
	bool auto_pause, auto_pause_drops_memory, auto_resume;
};

void record_release(struct sandbox_record *record);
#define auto_record_release record_release
struct sandbox_record record_copy(const struct sandbox_record *record);

/* The caller frees the first. The second fills an empty record, and is false if it is damaged. */
cJSON *record_to_json(const struct sandbox_record *record);
bool record_from_json(struct sandbox_record *record, const cJSON *object);

/* The caller frees it. */
char *record_new_id(void);
bool record_id_is_valid(const char *id);

/* Fills an empty record. A missing one is ERR_NO_SUCH_SANDBOX. */
bool record_read(struct sandbox_record *record, const char *id, struct err *err);
bool record_write(const struct sandbox_record *record, struct err *err);
bool record_list(struct strlist *ids, struct err *err);

/*
 * While a sandbox is made or removed its record is unfinished, which hides it. What a killed
 * gateway leaves so, the next one removes.
 */
bool record_write_unfinished(const struct sandbox_record *record, struct err *err);
bool record_finish(const char *id, struct err *err);
bool record_withdraw(const char *id, struct err *err);
void record_forget(const char *id);
bool record_list_unfinished(struct strlist *ids, struct err *err);

/* Blocks until no other thread changes that sandbox or its record, and keeps them out. */
struct turn *turn_take(const char *id);
void turn_end(struct turn *turn);
DEFINE_AUTO(turn_end, struct turn *)

int64_t unix_ms(void);

#endif
