/* Control routes about the owner itself. */
#include <signal.h>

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
	(void)request;
	kill(getpid(), SIGTERM);
}

bool route_stop(struct request *request, struct err *err)
{
	request->on_end = terminate_owner;
	return route_status(request, err);
}
