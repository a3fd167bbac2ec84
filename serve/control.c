/* Control routes about the owner itself. */
#include <signal.h>

#include "serve/discovery.h"
#include "serve/routes.h"

bool route_status(struct request *request, struct err *err)
{
	cJSON *status = cJSON_CreateObject();

	(void)err;
	server_describe(request->server, status);
	return reply_json(request, status);
}

/* Not server_interrupt: the owner's handler for this signal can also give up a boot. */
static void terminate_owner(struct request *request)
{
	kill(getpid(), strlist_get_env(&request->query, "force") ? SIGKILL : SIGTERM);
}

bool route_stop(struct request *request, struct err *err)
{
	request->on_end = terminate_owner;
	return route_status(request, err);
}

static bool open_port(struct server *server, uint16_t port, struct err *err)
{
	uint16_t open = server_port(server);

	if (open && (!port || port == open))
		return true;

	int socket = server_reserve_port(port, err);

	return socket >= 0 && server_open_port(server, socket, err);
}

bool route_open_port(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = request_json(request, err);
	int64_t port;

	if (!body)
		return false;
	if (!json_int(json_get(body, "port"), 0, UINT16_MAX, &port))
		return err_set(err, ERR_INVALID, "\"port\" must be from 0 to 65535");
	return open_port(request->server, (uint16_t)port, err) &&
	       reply_json(request, describe_server(request->server, request->lease.sandbox));
}

bool route_close_port(struct request *request, struct err *err)
{
	server_close_port(request->server);
	return route_status(request, err);
}
