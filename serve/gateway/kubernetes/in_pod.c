#include "serve/gateway/kubernetes/in_pod.h"

#include <poll.h>
#include <signal.h>

#include "sandbox/start.h"
#include "serve/gateway/gateway.h"
#include "serve/gateway/kubernetes/in_pod_work.h"
#include "serve/gateway/kubernetes/pod_protocol.h"
#include "serve/gateway/run.h"
#include "serve/http/listener.h"
#include "serve/http/router.h"
#include "util/text.h"
#include "vm/net/ports/sockets.h"

#define TICK_MS 500
#define CALL_MAX_BYTES (4 * MIB)

static const char *credential_digest;
static volatile sig_atomic_t interrupted;
static _Atomic bool is_dismissed;

static void on_signal(int signal)
{
	interrupted = signal;
}

static void close_owners_end(struct request *request)
{
	close_fd(request->context);
	free(request->context);
}

static void run_tunnel(struct request *request, int socket, const char *early, size_t early_len)
{
	struct buf for_owner = { 0 };

	buf_add(&for_owner, early, early_len);
	port_join_after(socket, &for_owner, *(int *)request->context, &(struct buf){ 0 }, -1);
}

static bool join_to_owner(struct request *request, struct err *err)
{
	int owner = work_connect_to_owner(err);

	if (owner < 0)
		return false;
	request->context = xmalloc(sizeof(owner));
	*(int *)request->context = owner;
	request->on_end = close_owners_end;
	reply_header(request, "Upgrade", "tcp");
	request->reply.status = 101;
	request->reply.tunnel = run_tunnel;
	return true;
}

static bool dismiss(struct request *request, struct err *err)
{
	(void)err;
	is_dismissed = true;
	return reply_json(request, cJSON_CreateObject());
}

static bool do_work(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *call =
		request->body.len ? request_json(request, err) : cJSON_CreateObject();
	AUTO(cJSON_Delete) cJSON *reply = cJSON_CreateObject();

	return call && work_do(request->segments.items[1], call, reply, err) &&
	       reply_json(request, take_ptr(&reply));
}

static const struct route *admit(struct request *request, struct err *err)
{
	static const struct route routes[] = {
		{ "/{}/owner", "GET", .handler = join_to_owner },
		{ "/{}/end", "POST", .handler = dismiss },
		{ "/{}/{}", "POST", .handler = do_work, .max_body = CALL_MAX_BYTES },
		{ 0 },
	};
	const struct route *route = route_match(routes, request, err);
	const char *offered = route ? request->segments.items[0] : "";

	if (route && streq(short_digest(offered, strlen(offered)).text, credential_digest))
		return request_let_in(request, err) ? route : NULL;
	request_refuse(request, 403, err, "this pod answers only its gateway");
	return NULL;
}

bool pod_serve(const char *ready_template, struct err *err)
{
	struct port_spec place = { .host = "0.0.0.0", .host_port = POD_PORT };
	const char *address = gateway.cluster.address;

	if (!(credential_digest = given_or_env(NULL, POD_CREDENTIAL_VARIABLE)) || !address)
		return err_set(err, ERR_USAGE,
			       "only a gateway on Kubernetes starts this, in a pod");
	if (strchr(address, ':'))
		strcpy(place.host, "::");
	signal(SIGTERM, on_signal);
	reap_owners();
	if (!gateway_open(err) || !gateway_read_settings(err))
		return false;
	work_open(given_or_env(NULL, POD_WARMS_VARIABLE) ? ready_template : NULL);

	/* The kubelet takes the open port to mean that the pod is ready. */
	int socket = port_listen(&place, err);
	struct listener *listener =
		socket < 0
			? NULL
			: listener_start((struct site){ .find_route = admit }, socket, false, err);
	bool is_well = listener;

	while (is_well && !is_dismissed && (!interrupted || work_has_begun())) {
		poll(NULL, 0, TICK_MS);
		is_well = work_check(err);
	}
	listener_stop(listener);
	return is_well;
}
