/* Control routes for forwarded ports. */
#include "sandbox/errors.h"
#include "sandbox/grants.h"
#include "serve/api/discovery.h"
#include "serve/api/routes.h"
#include "util/clock.h"
#include "util/os.h"
#include "util/text.h"
#include "vm/net/ports/ports.h"
#include "vm/net/proxy/policy.h"
#include "vm/net/proxy/proxy.h"

static struct ports *ports_of(const struct request *request)
{
	return network_ports(vm_info(request->lease.vm)->network);
}

bool route_network_status(struct request *request, struct err *err)
{
	struct proxy *proxy = network_proxy(vm_info(request->lease.vm)->network);
	AUTO(policy_release) struct policy *policy = proxy ? proxy_policy(proxy) : NULL;
	cJSON *status = cJSON_CreateObject();

	(void)err;
	describe_network(request->lease.vm, status);
	json_add(status, "allow",
		 policy ? cJSON_Duplicate(json_get(policy->document, "allow"), true)
			: cJSON_CreateArray());
	ports_describe(ports_of(request), json_add_array(status, "ports"));
	return reply_json(request, status);
}

/* Gives {"ports": [...]}. After a failure none of them is open. */
static cJSON *publish(struct request *request, const char *const *specs, struct port_use use,
		      struct err *err)
{
	AUTO(cJSON_Delete) cJSON *reply = cJSON_CreateObject();
	cJSON *opened = json_add_array(reply, "ports");
	struct port_spec spec;

	for (; *specs; specs++)
		if (!port_spec_publish(*specs, &spec, err) ||
		    !ports_publish(ports_of(request), &spec, use, opened, err))
			break;
	if (!*specs)
		return take_ptr(&reply);

	const cJSON *port;
	int64_t number;

	cJSON_ArrayForEach(port, opened)
		if (json_int(json_get(port, "hostPort"), 1, UINT16_MAX, &number))
			ports_close_at(ports_of(request), (uint16_t)number);
	return NULL;
}

bool route_publish(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = request_fields(request, STRINGS("publish", "auth"), err);
	AUTO(strlist_release) struct strlist specs = { 0 };
	const struct port_use use = { .is_auth = cJSON_IsTrue(json_get(body, "auth")) };

	if (!body)
		return false;
	if (json_get(body, "auth") && !cJSON_IsBool(json_get(body, "auth")))
		return err_set(err, ERR_INVALID, "'auth' must be true or false");
	if (!json_strings(json_get(body, "publish"), &specs) || (use.is_auth && specs.count != 1))
		return err_set(err, ERR_INVALID,
			       "'publish' must list ports, and for 'auth' just one");

	cJSON *reply = publish(request, strlist_vector(&specs), use, err);

	return reply && reply_json(request, reply);
}

bool route_unpublish(struct request *request, struct err *err)
{
	uint64_t port;

	if (streq(request->tail, "auth"))
		ports_close_used(ports_of(request), (struct port_use){ .is_auth = true });
	else if (!parse_uint(request->tail, 1, UINT16_MAX, &port))
		return err_set(err, ERR_NOT_FOUND, "this sandbox publishes nothing on port %.20s",
			       request->tail);
	else if (!grants_unpublish(request_grants(request), request->lease.vm, (uint16_t)port, err))
		return false;
	return route_network_status(request, err);
}

static void close_held_ports(struct request *request)
{
	server_release(request->server, &request->lease);
	if (server_lease(request->server, &request->lease, &(struct err){ 0 }))
		ports_close_used(ports_of(request), (struct port_use){ .holder = request });
	server_release(request->server, &request->lease);
}

/* Holds no lease meanwhile, so that the ports stay open across a revert. */
static enum close_code wait_for_client(struct request *request, struct websocket *ws)
{
	struct pollfd fds[2] = { { server_closing_fd(request->server), POLLIN } };
	struct websocket_message ignored;

	server_release(request->server, &request->lease);
	while (!websocket_ended(ws) && !fds[0].revents) {
		int64_t deadline = websocket_poll_setup(ws, true, &fds[1]);

		os_poll(fds, ARRAY_SIZE(fds), ms_until(deadline));
		while (websocket_next(ws, &ignored))
			continue;
	}
	return CLOSE_GOING_AWAY;
}

static enum close_code hold_ports(struct request *request, struct websocket *ws)
{
	const char *list = strlist_get_env(&request->query, "publish");
	AUTO(free) char *copy = xstrdup(list ? list : "");
	AUTO(strlist_release) struct strlist specs = { 0 };
	struct err err;

	for (char *rest = copy; rest;)
		strlist_add(&specs, strsep(&rest, ","));

	AUTO(cJSON_Delete) cJSON *message = publish(request, strlist_vector(&specs),
						    (struct port_use){ .holder = request }, &err);
	bool opened = message != NULL;

	if (!opened)
		error_to_json(message = cJSON_CreateObject(), &err);
	websocket_send_json(ws, message);
	if (!opened)
		return CLOSE_FAILED;

	enum close_code code = wait_for_client(request, ws);

	close_held_ports(request);
	return code;
}

bool route_hold_ports(struct request *request, struct err *err)
{
	return reply_websocket(request, hold_ports, KIB, err);
}
