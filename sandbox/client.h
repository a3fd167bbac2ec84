/*
 * Reaches a running sandbox through its owner's unix socket. Loads none of the large libraries.
 * Each call makes a connection of its own, so any thread may call, and blocks while the sandbox is
 * still starting.
 */
#ifndef ESQ_SANDBOX_CLIENT_H
#define ESQ_SANDBOX_CLIENT_H

#include "sandbox/loopback.h"
#include "util/json.h"

struct client {
	char *dir; /* the owner's (sandbox/owner.h); NULL if it is reached through a port */
	const char *name; /* NULL unless it is a named sandbox */
	struct loopback address;
	int presence; /* see client_join; or -1 */

	/* For an owner on another host: how to connect, and what to. client_free frees that. */
	int (*dial)(const struct client *client, struct err *err);
	void *peer;
};

/*
 * Finds the sandbox that a command means: name (which may be NULL), else ESQ_SANDBOX, else the
 * config's, else the oldest `esq serve` running in this directory. True with *client NULL if it
 * means none. A stopped one is ERR_CONFLICT. The client has joined it.
 */
bool client_find(const char *name, struct client **client, struct err *err);

/* The same for a command that cannot do without one. */
struct client *client_require(const char *name, struct err *err);

/* The same, but a stopped one will do. */
struct client *client_use(const char *name, struct err *err);

/* The same without joining it, for a command that only looks at it or ends it. */
struct client *client_locate(const char *name, struct err *err);

/* Until it is freed, the client counts as a user of a named sandbox (sandbox/presence.h). */
bool client_join(struct client *client, struct err *err);

/* name, or else the one that stands for it by default; NULL if there is none. */
const char *client_default_name(const char *name);

/* Sets what it asks after ESQ_SANDBOX. The source may return NULL. */
void client_set_name_source(const char *(*source)(void));

struct client *client_new(const char *owner_dir);

/* A client of any External Sandbox server's port, where there are no control routes. */
struct client *client_for_url(const char *url, struct err *err);

void client_free(struct client *client);
DEFINE_AUTO(client_free, struct client *)

/* A blocking socket on which the owner takes a request, or -1. */
int client_connect(const struct client *client, struct err *err);

/*
 * Sends body, which may be NULL, and returns the JSON reply for the caller to free. A refusal
 * becomes the error that the route's handler gave, with its kind and hint.
 */
cJSON *client_request(const struct client *client, const char *method, const char *path,
		      const cJSON *body, struct err *err);

/* Returns a socket that has become a WebSocket, or -1. rest gets what was read of its frames. */
int client_upgrade(const struct client *client, const char *path, struct buf *rest,
		   struct err *err);

/* Whether DESKTOP_ROUTE is in reach and has a screen to show. */
bool client_has_display(const struct client *client);
#define DESKTOP_ROUTE "/esq/v1/desktop/"

#define CLIENT_STOP_WAIT_MS 600000

/* Blocks until the owner has ended. force skips the shutdown of the guest. */
bool client_stop(const struct client *client, bool force, struct err *err);

#endif
