/* Control routes about the owner itself. */
#include <pthread.h>
#include <signal.h>

#include "serve/api/discovery.h"
#include "serve/api/routes.h"
#include "serve/http/allowed_users.h"
#include "util/text.h"

bool route_status(struct request *request, struct err *err)
{
	cJSON *status = cJSON_CreateObject();

	(void)err;
	server_describe(request->server, status);
	return reply_json(request, status);
}

bool route_ping(struct request *request, struct err *err)
{
	return vm_ping(request->lease.vm, err) && route_status(request, err);
}

/* Not server_interrupt: the owner's handler for this signal can also give up a boot. */
static void terminate_owner(struct request *request)
{
	kill(getpid(), strlist_get_env(&request->query, "force") ? SIGKILL : SIGTERM);
}

bool route_stop(struct request *request, struct err *err)
{
	const char *force = strlist_get_env(&request->query, "force");

	if (force && !streq(force, "1") && !streq(force, "true") && *force)
		return err_set(err, ERR_INVALID,
			       "force can only be 1; leave it out for a clean stop");
	request->on_end = terminate_owner;
	return route_status(request, err);
}

static bool open_port(struct server *server, uint16_t port, const char *const *users,
		      struct err *err)
{
	uint16_t open = server_port(server);

	if (open && (!port || port == open))
		return allowed_users_set(users, err);

	/* A second port is refused, and must not change who may use the first. */
	if (!open && !allowed_users_set(users, err))
		return false;

	int socket = server_reserve_port(port, err);

	return socket >= 0 && server_open_port(server, socket, err);
}

bool route_open_port(struct request *request, struct err *err)
{
	static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
	AUTO(cJSON_Delete) cJSON *body =
		request_fields(request, STRINGS("port", "allowUsers"), err);
	AUTO(strlist_release) struct strlist users = { 0 };
	int64_t port;

	if (!body)
		return false;
	if (!json_int(json_get(body, "port"), 0, UINT16_MAX, &port))
		return err_set(err, ERR_INVALID, "\"port\" must be from 0 to 65535");
	if (json_get(body, "allowUsers") && !json_strings(json_get(body, "allowUsers"), &users))
		return err_set(err, ERR_INVALID, "\"allowUsers\" must be a list of strings");
	pthread_mutex_lock(&one_at_a_time);
	bool opened = open_port(request->server, (uint16_t)port, strlist_vector(&users), err);
	pthread_mutex_unlock(&one_at_a_time);
	return opened && reply_json(request, describe_server(request->server, request->lease.vm));
}

bool route_close_port(struct request *request, struct err *err)
{
	server_close_port(request->server);
	return route_status(request, err);
}
