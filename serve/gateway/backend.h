/*
 * Where the gateway's sandboxes are: on this host (local.c), or in pods (kubernetes/). The routes
 * reach them only through gateway.backend. serve/gateway/sandboxes.h has the contracts of the calls
 * that have a name there.
 */
#ifndef ESQ_SERVE_GATEWAY_BACKEND_H
#define ESQ_SERVE_GATEWAY_BACKEND_H

#include "sandbox/client.h"
#include "serve/gateway/gateway.h"
#include "serve/gateway/records.h"
#include "serve/gateway/templates.h"
#include "serve/http/request.h"

struct build_job;
struct stored;

struct backend {
	/* Before the first request, often while it serves, and after the last. */
	bool (*open)(struct err *err);
	void (*tick)(void);
	void (*close)(void);

	bool (*list)(struct strlist *ids, struct err *err);
	struct client *(*find)(struct sandbox_record *record, const char *id, struct err *err);
	bool (*runs)(const struct client *client);
	bool (*has_memory)(const struct client *client); /* of one that does not run */
	bool (*read_log)(const struct client *client, struct buf *text, struct err *err);

	bool (*create)(struct sandbox_record *record, int64_t lifetime_ms,
		       const struct template *template, struct err *err);
	bool (*remove)(const struct sandbox_record *record, struct err *err);
	bool (*store)(const struct sandbox_record *record, struct err *err);
	bool (*set_network)(const struct sandbox_record *record, const struct client *client,
			    struct err *err);
	bool (*pause)(struct sandbox_record *record, const struct client *client, bool keeps_memory,
		      struct err *err);
	bool (*resume)(struct sandbox_record *record, const struct client *client,
		       bool wants_memory, int64_t lifetime_ms, struct err *err);
	bool (*wake)(struct sandbox_record *record, const struct client *client, struct err *err);

	/* Keeps a running sandbox's present moment for forks, under a name that the caller frees.
	 */
	char *(*freeze)(const struct sandbox_record *record, const struct client *client,
			struct err *err);
	bool (*fork)(struct sandbox_record *record, int64_t lifetime_ms,
		     const struct client *parent, const char *moment, struct err *err);
	void (*thaw)(const struct sandbox_record *record, const struct client *client,
		     const char *moment);

	/* The rest is NULL where the gateway's folder holds the templates, and no other shares it.
	 */

	/* Runs call->handler, and again if another gateway has come between. */
	route_fn *run_call;

	/* Stores a snapshot's content, and adds to its outcome where that is. */
	bool (*snapshot)(const struct sandbox_record *record, const struct client *client,
			 cJSON *outcome, struct err *err);

	/* Moves a finished upload out of the key's folder. */
	bool (*keep_upload)(const char *folder, const char *hash, struct err *err);
	bool (*launch_build)(const struct build_job *job, struct stored *stored, struct err *err);
	bool (*read_build_log)(const char *key, const cJSON *build, struct buf *text,
			       struct err *err);
};

extern const struct backend local_backend, kubernetes_backend;

#endif
