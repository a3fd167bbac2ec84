/* Serves one sandbox over HTTP, with a thread for each connection. Any thread may call. */
#ifndef ESQ_SERVE_HTTP_SERVER_H
#define ESQ_SERVE_HTTP_SERVER_H

#include "serve/http/access.h"
#include "util/json.h"
#include "vm/vm.h"

struct owner;
struct route;
struct server;

/*
 * Starts answering on the owner's unix socket. Requests that need the sandbox wait for
 * server_provide. The owner and the routes must outlive the server.
 */
struct server *server_open(const struct owner *owner, const struct route *routes, struct err *err);

/*
 * Ends every request, with reason as its error, and closes the listeners. Returns the sandbox, if
 * there is one, for the caller to stop. No other thread of the caller may use the server.
 */
struct vm *server_close(struct server *server, const struct err *reason);

/* Reserves a port of 127.0.0.1, any free one for 0, without opening it. A socket, or -1. */
int server_reserve_port(uint16_t port, struct err *err);

/* Listens on a reserved port, and tells its number. */
bool server_listen(int socket, uint16_t *port, struct err *err);

/* Opens the reserved port and takes the socket. A second port is ERR_CONFLICT. */
bool server_open_port(struct server *server, int socket, struct err *err);

/* The open port, or 0. */
uint16_t server_port(struct server *server);

/* Ends its connections too. */
void server_close_port(struct server *server);

/* Adds pid, socket, ready and, if a port is open, url and pageUrl, which holds the page key. */
void server_describe(struct server *server, cJSON *object);

const struct owner *server_owner(const struct server *server);

enum server_event {
	SERVER_INTERRUPTED,
	SERVER_LOST, /* its guest; err says how */
	SERVER_DUE,
};

/* Blocks until server_interrupt, the loss of the guest, or the deadline (util/clock.h). */
enum server_event server_run(struct server *server, int64_t deadline, struct err *err);

/* Around each request that does more than look at the sandbox. */
void server_begin_use(struct server *server);
void server_end_use(struct server *server);

/* When the last such request ended: now if one is under way, and 0 if none has come. */
int64_t server_last_use(struct server *server);

/* Safe in a signal handler. */
void server_interrupt(struct server *server);

/* Becomes readable once the server is closing. */
int server_closing_fd(const struct server *server);

/* Gives the server its sandbox: the first, or the next after server_withdraw. */
void server_provide(struct server *server, struct vm *vm);

/*
 * Takes the sandbox away, to replace it. Leases go on, and new requests wait until server_provide,
 * which must follow. NULL if the server is closing.
 */
struct vm *server_withdraw(struct server *server, struct err *err);

/* Then revokes every lease, and blocks until all are released. The caller must hold none. */
void server_revoke(struct server *server, const struct err *reason);

/* The right to use the sandbox. */
struct lease {
	struct vm *vm;
	int revoked_fd; /* poll it in any long wait; once it is readable, wind up and release */
};

/* Blocks while there is no sandbox. Fails if the server is closing. */
bool server_lease(struct server *server, struct lease *lease, struct err *err);

/* Accepts a lease that is zero or was released before. */
void server_release(struct server *server, struct lease *lease);

/* Why leases are revoked. Returns false, like the err_* calls. */
bool server_revocation(struct server *server, struct err *err);

#endif
