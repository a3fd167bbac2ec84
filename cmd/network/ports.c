#include "cmd/network/ports.h"

#include <stdio.h>

#include "cmd/cli/output.h"
#include "sandbox/errors.h"
#include "sandbox/named.h"
#include "sandbox/unnamed.h"
#include "serve/client/streams.h"
#include "util/clock.h"
#include "util/os.h"
#include "util/report.h"
#include "vm/net/ports/sockets.h"
#include "vm/net/proxy/rules.h"

#define STATUS_ROUTE "/esq/v1/network"
#define PORTS_ROUTE "/esq/v1/network/ports"
#define MAX_MESSAGE (64 * KIB)

static unsigned port_in(const cJSON *port, const char *key)
{
	int64_t number = 0;

	json_int(json_get(port, key), 0, UINT16_MAX, &number);
	return (unsigned)number;
}

static bool is_kind(const cJSON *port, const char *kind)
{
	const char *text = json_string(json_get(port, "kind"));

	return text && streq(text, kind);
}

static void print_port(const cJSON *port)
{
	struct port_spec spec = { .host_port = (uint16_t)port_in(port, "hostPort") };
	const char *host = json_string(json_get(port, "host"));

	snprintf(spec.host, sizeof(spec.host), "%s", host ? host : "");

	AUTO(free) char *end = port_spec_host_end(&spec);

	if (is_kind(port, "guest"))
		printf("guest port %u -> %s\n", port_in(port, "guestPort"), end);
	else
		printf("%s -> guest port %u%s\n", end, port_in(port, "guestPort"),
		       is_kind(port, "auth") ? " (auth)" : "");
}

/* Accepts NULL, for a request that failed. */
static bool print_ports(const struct args *args, const cJSON *reply)
{
	const cJSON *ports = json_get(reply, "ports");
	const cJSON *port;

	if (reply && args_flag(args, "json"))
		print_json(reply);
	else
		cJSON_ArrayForEach(port, ports)
			print_port(port);
	fflush(stdout);
	return reply != NULL;
}

static const cJSON *find_auth_port(const cJSON *status)
{
	const cJSON *ports = json_get(status, "ports");
	const cJSON *port;

	cJSON_ArrayForEach(port, ports)
		if (is_kind(port, "auth"))
			return port;
	return NULL;
}

static bool is_taken(uint16_t port)
{
	struct port_spec spec = { .host = "127.0.0.1", .host_port = port };
	struct err err = { 0 };
	AUTO(close) int listener = port_listen(&spec, &err);

	return listener < 0 && err.kind == ERR_CONFLICT;
}

static void print_rule(const cJSON *rule)
{
	AUTO(free) char *name = rule_name(rule);
	AUTO(buf_release) struct buf line = { 0 };

	buf_printf(&line, "allowed: %s%s", name,
		   cJSON_IsTrue(json_get(rule, "subdomains")) ? " and its subdomains" : "");
	for (const char *const *key = STRINGS("methods", "paths", "pathPrefixes"); *key; key++) {
		AUTO(strlist_release) struct strlist items = { 0 };

		if (!json_strings(json_get(rule, *key), &items))
			continue;

		AUTO(free) char *all = strlist_join(&items, " ");

		buf_printf(&line, ", only %s%s", streq(*key, "pathPrefixes") ? "below " : "", all);
	}
	printf("%s%s\n", line.data, json_get(rule, "credential") ? ", with a credential" : "");
}

static int status_run(const struct args *args, struct err *err)
{
	uint64_t port = DEFAULT_AUTH_PORT;

	if (!args_uint(args, "host-port", 1, UINT16_MAX, &port, err))
		return -1;

	AUTO(client_free) struct client *client = client_require(args_operand(args, 0), err);
	AUTO(cJSON_Delete) cJSON *status =
		client ? client_request(client, "GET", STATUS_ROUTE, NULL, err) : NULL;
	const cJSON *auth = find_auth_port(status), *rule;

	if (!status)
		return -1;
	if (auth && !args_flag(args, "host-port"))
		port = port_in(auth, "hostPort");

	const char *state = port_in(auth, "hostPort") == port ? "active"
			    : is_taken((uint16_t)port)        ? "busy/untracked"
							      : "inactive";
	cJSON *summary = json_add_object(status, "authPort");

	json_add_int(summary, "hostPort", (int64_t)port);
	json_add_string(summary, "state", state);
	if (!args_flag(args, "json"))
		printf("network card: %s\nproxy: %s\nauth port %u: %s\n",
		       cJSON_IsTrue(json_get(status, "network")) ? "on" : "off",
		       cJSON_IsTrue(json_get(status, "proxyEnabled")) ? "on" : "off",
		       (unsigned)port, state);
	if (!args_flag(args, "json"))
		cJSON_ArrayForEach(rule, json_get(status, "allow"))
			print_rule(rule);
	return status_of(print_ports(args, status));
}

static cJSON *publish(const struct client *client, const char *const *specs, bool is_auth,
		      struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = cJSON_CreateObject();

	json_add_strings(body, "publish", specs);
	json_add_bool(body, "auth", is_auth);
	return client_request(client, "POST", PORTS_ROUTE, body, err);
}

static bool unpublish(const struct client *client, const char *which, struct err *err)
{
	AUTO(free) char *path = xasprintf(PORTS_ROUTE "/%s", which);
	AUTO(cJSON_Delete) cJSON *reply = client_request(client, "DELETE", path, NULL, err);

	return reply != NULL;
}

/* NULL once the sandbox has hung up. */
static cJSON *next_message(struct websocket *ws)
{
	struct websocket_message message;

	while (!websocket_next(ws, &message)) {
		struct pollfd fd;

		if (websocket_ended(ws))
			return NULL;

		int64_t deadline = websocket_poll_setup(ws, true, &fd);

		os_poll(&fd, 1, ms_until(deadline));
	}
	return json_parse(message.data, message.len, &(struct err){ 0 });
}

/* The sandbox closes the ports when this process ends, however it does. */
static bool hold(const struct client *client, const struct args *args, const char *const *specs,
		 struct err *err)
{
	AUTO(buf_release) struct buf path = { 0 };
	AUTO(close) int socket = -1;

	for (; *specs; specs++)
		buf_printf(&path, "%s%s", path.len ? "," : STATUS_ROUTE "/hold?publish=", *specs);

	struct websocket *ws = client_websocket(client, path.data, MAX_MESSAGE, &socket, err);

	if (!ws)
		return false;

	AUTO(cJSON_Delete) cJSON *reply = next_message(ws);
	bool opened = json_get(reply, "ports") != NULL;

	if (opened) {
		print_ports(args, reply);
		cJSON_Delete(next_message(ws));
		report_note("the sandbox has stopped");
	}
	websocket_free(ws);
	return opened || error_from_json(err, ERR_FAILED, reply);
}

static bool forward(const struct client *client, const struct args *args, const char *const *specs,
		    struct err *err)
{
	bool closing = args_flag(args, "close");
	struct port_spec spec;

	for (const char *const *each = specs; *each; each++) {
		if (!port_spec_publish(*each, &spec, err))
			return false;

		AUTO(free) char *port = xasprintf("%u", spec.host_port);

		if (closing && !unpublish(client, port, err))
			return false;
	}
	if (!args_flag(args, "detach") || closing)
		return closing || hold(client, args, specs, err);

	AUTO(cJSON_Delete) cJSON *reply = publish(client, specs, false, err);

	return print_ports(args, reply);
}

static int forward_run(const struct args *args, struct err *err)
{
	const char *name = args_value(args, "name");
	const char *const *specs = args->operands;

	if (!name && specs[1] && !strchr(specs[0], ':') && specs[0][strspn(specs[0], "0123456789")])
		name = *specs++;

	AUTO(client_free) struct client *client = client_require(name, err);

	return status_of(client && forward(client, args, specs, err));
}

/* One that is still starting has no auth port, and would keep us waiting. */
static void take_auth_port_from(const char *owner_dir, uint16_t host_port)
{
	AUTO(client_free) struct client *other = client_new(owner_dir);
	struct err ignored;
	AUTO(cJSON_Delete) cJSON *owner =
		client_request(other, "GET", "/esq/v1/status", NULL, &ignored);

	if (!cJSON_IsTrue(json_get(owner, "ready")))
		return;

	AUTO(cJSON_Delete) cJSON *status =
		client_request(other, "GET", STATUS_ROUTE, NULL, &ignored);

	if (port_in(find_auth_port(status), "hostPort") == host_port)
		unpublish(other, "auth", &ignored);
}

static void take_auth_port_from_others(uint16_t host_port)
{
	AUTO(strlist_release) struct strlist dirs = { 0 };

	named_list(&dirs, &(struct err){ 0 });
	unnamed_list_all(&dirs, &(struct err){ 0 });
	for (size_t i = 0; i < dirs.count; i++)
		take_auth_port_from(dirs.items[i], host_port);
}

cJSON *open_auth_port(const struct client *client, uint16_t host_port, uint16_t guest_port,
		      bool replace, struct err *err)
{
	AUTO(free) char *spec = xasprintf("%u:%u", host_port, guest_port);
	cJSON *reply = publish(client, STRINGS(spec), true, err);

	if (!reply && err->kind == ERR_CONFLICT && replace) {
		take_auth_port_from_others(host_port);
		reply = publish(client, STRINGS(spec), true, err);
	}
	if (!reply && err->kind == ERR_CONFLICT)
		err_hint(err, "%s",
			 replace ? "it is no sandbox's auth port: end what uses it"
				 : "if another sandbox has it: esq network auth-port --replace");
	return reply;
}

static int auth_port_run(const struct args *args, struct err *err)
{
	uint64_t host = DEFAULT_AUTH_PORT, guest = DEFAULT_AUTH_PORT;

	if (!args_uint(args, "host-port", 1, UINT16_MAX, &host, err) ||
	    !args_uint(args, "guest-port", 1, UINT16_MAX, &guest, err))
		return -1;

	AUTO(client_free) struct client *client = client_require(args_operand(args, 0), err);
	AUTO(cJSON_Delete) cJSON *reply =
		client ? open_auth_port(client, (uint16_t)host, (uint16_t)guest,
					args_flag(args, "replace"), err)
		       : NULL;

	return status_of(print_ports(args, reply));
}

static int close_auth_port_run(const struct args *args, struct err *err)
{
	AUTO(client_free) struct client *client = client_require(args_operand(args, 0), err);

	return status_of(client && unpublish(client, "auth", err));
}

const struct command network_status_command = {
	.name = "status",
	.operands = "[NAME]",
	.max_operands = 1,
	.summary = "Show a sandbox's network and forwarded ports",
	.options =
		(const struct opt[]){
			{ "host-port", 0, "N", "Report on this auth port (default 1455)" },
			JSON_OPTION,
			{ 0 },
		},
	.run = status_run,
};

const struct command network_forward_command = {
	.name = "forward",
	.operands = "[NAME] [[ADDRESS:]HOST:]GUEST...",
	.min_operands = 1,
	.max_operands = ANY_NUMBER,
	.summary = "Publish ports of a running sandbox until Ctrl-C",
	.description = "Each is written as for --publish. A HOST of 0 picks a free port.",
	.options =
		(const struct opt[]){
			{ "name", 0, "NAME", "The sandbox, in place of the first operand" },
			{ "detach", 'd', NULL, "Return at once, and leave the ports open" },
			{ "close", 0, NULL, "Close these ports of the host instead" },
			JSON_OPTION,
			{ 0 },
		},
	.run = forward_run,
};

const struct command network_auth_port_command = {
	.name = "auth-port",
	.operands = "[NAME]",
	.max_operands = 1,
	.summary = "Let a browser here finish a sign-in that began in the guest",
	.options =
		(const struct opt[]){
			{ "host-port", 0, "N", "Listen on this port of 127.0.0.1 (default 1455)" },
			{ "guest-port", 0, "N",
			  "Connect to this port of the guest (default 1455)" },
			{ "replace", 0, NULL, "Take the port from another sandbox that has it" },
			JSON_OPTION,
			{ 0 },
		},
	.run = auth_port_run,
};

const struct command network_close_auth_port_command = {
	.name = "close-auth-port",
	.operands = "[NAME]",
	.max_operands = 1,
	.summary = "Close a sandbox's auth port, if it has one",
	.run = close_auth_port_run,
};
